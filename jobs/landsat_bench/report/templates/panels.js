// The explorer's panels. Each draws one view: a model with a probe, on one dataset.

// Okabe and Ito's colours and three of Paul Tol's, each with a shape, for colour-blind readers.
const CLASS_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#000000", "#882255", "#999933", "#332288"];
const SHAPES = ["M-9 0a9 9 0 1 0 18 0a9 9 0 1 0-18 0", "M-8-8h16v16h-16z", "M0-11l11 19h-22z", "M0-12l11 12l-11 12l-11-12z"];
const OTHER_CLASSES = "#c4c4c4";
// From light to dark, so that the order holds without colour.
const WRONG_SHARES = [[0, "#d9e6ef", "none"], [0.25, "#fdc37d", "up to a quarter"], [0.5, "#f0802e", "up to half"], [0.75, "#b8400a", "up to three quarters"], [1, "#4d1a03", "more"]];

const thousands = count => count.toLocaleString("en-US");

function mark(shape, colour, x, y, ...children) {
  return svg("path", {d: shape, fill: colour, transform: `translate(${x} ${y})`}, children);
}

function legend(entries) {
  return html("div", {class: "legend"}, entries.map(([shape, colour, name]) =>
    html("span", {}, svg("svg", {viewBox: "-12 -12 24 24"}, mark(shape, colour, 0, 0)), name)));
}

function classesPanel(dataset, view) {
  const rows = dataset.classes.map((name, position) =>
    [name, thousands(dataset.support[position]), ...view.per_class.map(values => values[position].toFixed(1))]);
  return table("sortable per-class", ["Class", "Samples", "AP", "Precision", "Recall", "F1"], rows);
}

function matrixPanel(dataset, view) {
  const rows = view.matrix.map((counts, row) => [`${row + 1}. ${dataset.classes[row]}`, ...counts.map(count => {
    const shade = Math.round(50 * count / (dataset.support[row] || 1));
    return html("td", {style: `background: rgb(0 114 178 / ${shade}%)`}, `${count}`);
  })]);
  return table("confusion", ["Label", ...dataset.classes.map((_, position) => `${position + 1}`)], rows);
}

function pairsPanel(dataset, view) {
  if (!view.pairs.length) return note("It takes no class for another.");
  const rows = view.pairs.map(([missed, said, count]) => [dataset.classes[missed], dataset.classes[said], thousands(count)]);
  return table("pairs texts-2", ["Missed", "Said instead", "Samples"], rows);
}

function mistakesPanel(dataset, view) {
  if (!view.mistakes.length) return note("It makes none on the test split.");
  const chip = id => {
    const [label, src] = dataset.chips[id];
    return html("div", {}, html("img", {class: "chip", src, alt: id, title: id}), html("small", {}, label.replaceAll(";", "; ") || "no label"));
  };
  return html("div", {class: "mistakes"}, view.mistakes.map(mistake => html("figure", {},
    html("figcaption", {}, "Said ", html("b", {}, mistake.said), ` (${mistake.confidence}%) for `, html("span", {}, mistake.id)),
    html("div", {class: "strip"}, [mistake.id, ...mistake.neighbours].map(chip)))));
}

// `picked` is the one class to colour, or -1 for the commonest.
function featuresPanel(dataset, view, picked) {
  if (!view.plane.length) return note("It has no features of an image.");
  const commonest = dataset.classes.map((_, position) => position).sort((a, b) => dataset.support[b] - dataset.support[a]);
  const coloured = picked < 0 ? commonest.slice(0, CLASS_COLOURS.length) : [picked];
  const look = rank => rank < 0 ? [SHAPES[0], OTHER_CLASSES] : [SHAPES[rank % SHAPES.length], CLASS_COLOURS[rank]];
  // A sample with several labels takes the colour of its rarest, which is drawn on top.
  const ranks = dataset.plane_labels.map(labels => coloured.findLastIndex(position => labels.includes(position)));
  const marks = [...ranks.keys()].sort((a, b) => ranks[a] - ranks[b]).map(row => {
    const names = dataset.plane_labels[row].map(position => dataset.classes[position]).join("; ");
    const [x, y] = view.plane[row];
    return mark(...look(ranks[row]), x, 0.75 * (1000 - y), svg("title", {}, names));
  });
  const entries = coloured.map((position, rank) => [...look(rank), dataset.classes[position]]);
  if (ranks.includes(-1)) entries.push([...look(-1), "others"]);
  return [svg("svg", {class: "plane", viewBox: "-25 -25 1050 800", "fill-opacity": 0.85}, marks), legend(entries)];
}

function mapPanel(dataset, view) {
  const {cells, bounds: [west, south, east, north]} = dataset.map;
  const squares = cells.map(([x, y, count], position) => {
    const wrong = view.wrong[position], [, colour] = WRONG_SHARES.find(([most]) => wrong / count <= most);
    return svg("rect", {x, y, width: 0.96, height: 0.96, fill: colour}, svg("title", {}, `${wrong} of ${count} have a mistake`));
  });
  const [width, height] = [0, 1].map(axis => Math.max(...cells.map(cell => cell[axis])) + 1);
  const degrees = value => `${(value > 180 ? value - 360 : value).toFixed(2)}°`;
  return [
    svg("svg", {class: "error-map", viewBox: `-0.2 -0.2 ${width + 0.4} ${height + 0.4}`, style: "max-height: 26rem"}, squares),
    legend(WRONG_SHARES.map(([, colour, name]) => [SHAPES[1], colour, name])),
    note(`Longitude ${degrees(west)} to ${degrees(east)}, latitude ${degrees(south)} to ${degrees(north)}. North is up.`),
  ];
}

function conditionsPanel(dataset, view) {
  const rows = view.conditions.map(([by, range, count, score]) => [by, range, thousands(count), score]);
  return [table("conditions texts-2", ["By", "Range", "Samples", "Score"], rows), note(`The score is ${view.metric}, in percent.`)];
}

const PANELS = {
  classes: {draw: classesPanel, title: "Each class", about: "In percent, on the test split. Precision is the share of a class's claims that are right, and recall the share of its samples that are found. F1 joins the two, and AP is the average precision over all thresholds."},
  matrix: {draw: matrixPanel, title: "Confusion matrix", about: "Labels go down the side, and what the model said goes across, by number.", needs: (dataset, view) => view.matrix},
  pairs: {draw: pairsPanel, title: "The most confused pairs", about: "Test samples for which the model missed one class and wrongly claimed another."},
  mistakes: {draw: mistakesPanel, title: "The most confident mistakes", about: "The framed chip is the mistake. Beside it stand the train chips that are nearest in this model's features. Each has its label below it."},
  features: {draw: featuresPanel, title: "Features in two dimensions", about: "A sample of the test split, on the two directions in which its features vary most. The farthest tenth is drawn in. Classes that overlap here may still be apart in other directions."},
  map: {draw: mapPanel, title: "Where the mistakes are", about: "Each square is shaded by the share of its test samples that have a mistake.", needs: dataset => dataset.map},
  conditions: {draw: conditionsPanel, title: "By cloud and by date", about: "The score on parts of the test split, as in breakdown.csv. Parts differ in their classes too, a small part says little, and a macro average falls where a part lacks a class."},
};
