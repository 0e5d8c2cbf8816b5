// Sorting and filtering for every table. `container` is the element of the macro `render_table`.

// A capped value, such as "> 6", sorts above every number.
const parseCell = (text) => (text.startsWith(">") ? Number.MAX_VALUE : parseFloat(text));
const compareNumbers = (a, b) => parseCell(a) - parseCell(b);
const compareTexts = (a, b) => a.localeCompare(b, "en", { numeric: true });

// Applies the order and the filter that the URL holds for `container`.
function restoreTable(container) {
  const table = container.querySelector("table");
  if (!table) return;
  table.originalRows ??= [...table.tBodies[0].rows];
  sortTable(table, parameters.get(`sort.${container.dataset.key}`) ?? "");
  const input = container.querySelector("input");
  if (!input) return;
  input.value = parameters.get(`filter.${container.dataset.key}`) ?? "";
  filterTable(container, input.value);
}

// `order` is a column's name and a direction, such as "fpr ascending", or "" for the original order.
function sortTable(table, order) {
  let rows = table.originalRows;
  for (const header of table.tHead.rows[0].cells) {
    header.ariaSort = ["ascending", "descending"].find((name) => order === `${header.textContent} ${name}`) ?? null;
    if (!header.ariaSort) continue;
    const compareCells = header.classList.contains("numeric") ? compareNumbers : compareTexts;
    const sign = header.ariaSort === "ascending" ? 1 : -1;
    rows = rows.toSorted((...pair) => {
      const [a, b] = pair.map((row) => row.cells[header.cellIndex].textContent);
      return !a - !b || sign * compareCells(a, b); // empty cells go last in either direction
    });
  }
  table.tBodies[0].append(...rows);
}

function filterTable(container, query) {
  const rows = [...container.querySelector("tbody").rows];
  const words = query.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  const visibleCount = rows.filter((row) => !row.hidden).length;
  container.querySelector(".filter-status").textContent =
    visibleCount < rows.length ? `Showing ${visibleCount} of ${rows.length} rows: those with “${query}”.` : "";
}

document.addEventListener("click", ({ target }) => {
  const header = target.closest("th");
  if (!header) return;
  const container = header.closest(".table");
  const direction = header.ariaSort === "ascending" ? "descending" : "ascending";
  setParameter(`sort.${container.dataset.key}`, `${header.textContent} ${direction}`);
  restoreTable(container);
});
document.addEventListener("input", ({ target }) => {
  const container = target.closest(".table");
  if (!container) return;
  filterTable(container, target.value);
  setParameter(`filter.${container.dataset.key}`, ...(target.value ? [target.value] : []));
});
