// Building the page. Names and labels only ever become text nodes or attribute values.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(child => child !== null));
  return element;
}

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function note(text) {
  return html("p", {class: "note"}, text);
}

// A cell is text, or a `td` of its own.
function table(kind, header, rows) {
  const cell = content => content instanceof Node ? content : html("td", {}, content);
  const title = name => html("th", {}, kind.includes("sortable") ? html("button", {}, name) : name);
  return html("div", {class: "scroll long"}, html("table", {class: kind},
    html("thead", {}, html("tr", {}, header.map(title))),
    html("tbody", {}, rows.map(row => html("tr", {}, row.map(cell))))));
}

// The options' values are their positions.
function choice(id, title, names, onChange) {
  const select = html("select", {id}, names.map((name, position) => html("option", {value: position}, name)));
  select.addEventListener("change", onChange);
  return html("label", {}, title, select);
}

// A cell's number, or NaN for text. Sizes such as "11.2 M" count as their numbers.
function numberIn(cell) {
  if (cell.dataset.value) return Number(cell.dataset.value);
  const [, digits, letter] = cell.textContent.match(/^([-+]?[\d,.]+)(?: ([kMGT]))?¶?$/) ?? [];
  return Number(digits?.replaceAll(",", "")) * 1000 ** " kMGT".indexOf(letter ?? " ");
}

document.addEventListener("click", event => {
  const header = event.target.closest(".sortable th");
  if (!header) return;
  const body = header.closest("table").tBodies[0], column = header.cellIndex;
  const isDescending = header.ariaSort ? header.ariaSort === "ascending" : column > 0;
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = isDescending ? "descending" : "ascending";
  const compare = (a, b) => {
    const gap = numberIn(a) - numberIn(b);
    return Number.isNaN(gap) ? a.textContent.localeCompare(b.textContent) : gap;
  };
  const sign = isDescending ? -1 : 1;
  body.append(...[...body.rows].sort((a, b) => sign * compare(a.cells[column], b.cells[column])));
});
