// Choosing a dataset and two models, and showing their panels side by side.

const DATA = JSON.parse(document.getElementById("report-data").textContent);
const chosen = id => Number(document.getElementById(id).value);
const nameOf = view => `${view.backbone}, ${DATA.probes[view.probe]}`;

function showDataset() {
  const dataset = DATA.datasets[chosen("explorer-dataset")];
  // Real models come first, the best of them at the top.
  const hasFeatures = name => dataset.views.some(view => view.backbone === name && view.plane.length);
  const models = [...new Set(dataset.scores.map(([name]) => name))].sort((a, b) => hasFeatures(b) - hasFeatures(a));
  const probes = [...new Set(dataset.scores.map(([, probe]) => probe))];
  const show = () => showViews(dataset, ["first", "second"].map(side => ({
    backbone: models[chosen(`${side}-model`)],
    probe: probes[chosen(`${side}-probe`)],
  })));
  const choices = (side, title, names) => html("div", {class: "choices"},
    choice(`${side}-model`, title, names, show),
    choice(`${side}-probe`, "Probe", probes.map(probe => DATA.probes[probe]), show));
  document.getElementById("explorer-choices").replaceChildren(
    choices("first", "Model", models), choices("second", "Beside it", [...models, "(none)"]));
  document.getElementById("second-model").value = 1;
  show();
}

function showViews(dataset, wanted) {
  const views = [], parts = [];
  for (const side of wanted.filter(side => side.backbone !== undefined)) {
    const view = dataset.views.find(view => view.backbone === side.backbone && view.probe === side.probe);
    if (view) views.push(view); else parts.push(note(`${nameOf(side)} was not run.`));
  }
  if (views.length) {
    parts.push(sides(views, view => scoreOf(dataset, view)), leadOf(dataset, views));
    parts.push(dataset.panels.map(name => panel(name, dataset, views)));
  }
  document.getElementById("explorer-panels").replaceChildren(html("div", {}, parts));
}

function sides(views, draw) {
  return html("div", {class: "sides"}, views.map(view => html("div", {}, html("p", {class: "whose"}, nameOf(view)), draw(view))));
}

function scoreOf(dataset, view) {
  const [, , metric, score, interval] = dataset.scores.find(([name, probe]) => name === view.backbone && probe === view.probe);
  return html("div", {class: "score"}, html("b", {}, `${score}%`), ` ${metric}`, interval ? ` (${interval})` : null);
}

function leadOf(dataset, views) {
  const has = (probe, name) => views.some(view => view.probe === probe && view.backbone === name);
  const found = dataset.leads.find(([probe, first, second]) => has(probe, first) && has(probe, second));
  if (!found) return null;
  const [, first, second, difference, interval, p] = found;
  const test = p ? ` (95% interval ${interval}; ${p}, allowing for the number of pairs)` : "";
  return html("p", {id: "lead"}, `${first} minus ${second} is ${difference} points${test}.`);
}

function panel(name, dataset, views) {
  const {draw, title, about, needs} = PANELS[name];
  if (needs && !needs(dataset, views[0])) return null;
  const drawn = picked => sides(views, view => draw(dataset, view, picked));
  const section = html("section", {id: `panel-${name}`}, html("h3", {}, title), note(about));
  if (name === "features") {
    const redraw = event => section.lastChild.replaceWith(drawn(event.target.value - 1));
    const picker = choice("coloured-class", "Colour", ["(the commonest classes)", ...dataset.classes], redraw);
    section.append(fill(picker, {class: "alone"}, []));
  }
  section.append(drawn(-1));
  return section;
}

document.getElementById("explorer").replaceChildren(
  fill(choice("explorer-dataset", "Dataset", DATA.datasets.map(one => one.dataset), showDataset), {class: "alone"}, []),
  html("div", {id: "explorer-choices", class: "sides"}),
  html("div", {id: "explorer-panels"}));
showDataset();
