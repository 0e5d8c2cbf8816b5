// The layout for paper. Text keeps its size, so a wide table is printed in several parts.

const isPrinting = () => document.documentElement.classList.contains("printing");

// Returns lists of column indices that fit `maxWidth`. Each starts with the columns that name a row.
function groupColumns(headers, maxWidth) {
  const widths = headers.map((header) => header.getBoundingClientRect().width);
  const keyCount = headers.findIndex((header) => header.classList.contains("name")) + 1;
  const keyIndices = [...Array(keyCount).keys()];
  const sumWidths = (indices) => indices.reduce((sum, index) => sum + widths[index], 0);
  const fillGroups = (width) => {
    const groups = [];
    for (let index = keyCount; index < headers.length; index++) {
      const group = groups.at(-1);
      if (group && sumWidths([...group, index]) <= width) group.push(index);
      else groups.push([...keyIndices, index]);
    }
    return groups;
  };
  // The narrowest width that needs no more groups makes them equally full.
  const groupCount = fillGroups(maxWidth).length;
  let width = maxWidth;
  while (width > 0 && fillGroups(width - 20).length === groupCount) width -= 20;
  return fillGroups(width);
}

// Returns the visible rows of `table` with the columns `indices`, as plain text.
function copyColumns(table, indices) {
  const copy = document.createElement("table");
  const [head, body] = [copy.createTHead(), copy.createTBody()];
  for (const row of table.rows) {
    if (row.hidden) continue;
    const cells = indices.map((index) => {
      const cell = row.cells[index].cloneNode();
      cell.textContent = row.cells[index].textContent;
      return cell;
    });
    (row.parentNode === table.tHead ? head : body).insertRow().append(...cells);
  }
  return copy;
}

function addPrintedTables() {
  const containers = [...document.querySelectorAll(".scroll")];
  // All tables are measured before any is changed, so the page is laid out only once.
  const groupsByTable = containers.map((container) =>
    groupColumns([...container.querySelectorAll("th")], container.clientWidth),
  );
  for (const [index, container] of containers.entries()) {
    const parts = groupsByTable[index].map((indices) => copyColumns(container.querySelector("table"), indices));
    for (const [number, part] of parts.entries()) {
      if (number) part.createCaption().textContent = `${container.ariaLabel}, continued`;
    }
    const printed = Object.assign(document.createElement("div"), { className: "printed" });
    printed.append(...parts);
    container.before(printed);
  }
}

// Synchronous, since the browser does not wait for promises before it prints.
function setPrinting(shouldPrint) {
  if (isPrinting() === shouldPrint) return;
  document.documentElement.classList.toggle("printing", shouldPrint);
  for (const details of document.querySelectorAll("details")) {
    restoreDetails(details);
    details.open ||= shouldPrint;
  }
  if (shouldPrint) addPrintedTables();
  else for (const printed of document.querySelectorAll(".printed")) printed.remove();
  drawAllFigures();
}

matchMedia("print").addEventListener("change", ({ matches }) => setPrinting(matches));
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
