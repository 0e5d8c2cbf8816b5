// The rows that the charts draw. `view` is a decoded payload of page.py.

// Returns the index in `rows` of the row `name`, or of its method under another threshold, or -1.
function findRow(name, rows) {
  const index = rows.findIndex((row) => row.name === name);
  if (index >= 0) return index;
  return rows.findIndex((row) => name === row.method || name?.startsWith(`${row.method} under `));
}

// Returns the colour index of each selected row, by index. A removed row leaves an empty name in the
// URL until another is added, so that the other rows keep their colours.
function getSelectedRows({ rows, rankedCount, defaultRows }) {
  const names = parameters.getAll("detector");
  let indices = names.map((name) => findRow(name, rows.slice(0, rankedCount)));
  const isCleared = names.length > 0 && !names.some(Boolean);
  if (!isCleared && indices.every((index) => index < 0)) indices = defaultRows;
  const entries = indices.map((index, colorIndex) => [index, colorIndex]);
  return new Map(entries.filter(([index]) => index >= 0));
}

function toggleRow(view, rowIndex) {
  const selectedRows = getSelectedRows(view);
  const names = [];
  for (const [index, colorIndex] of selectedRows) names[colorIndex] = index === rowIndex ? "" : view.rows[index].name;
  if (!selectedRows.has(rowIndex)) {
    const unusedIndex = names.findIndex((name) => !name);
    names[unusedIndex < 0 ? names.length : unusedIndex] = view.rows[rowIndex].name;
  }
  setParameter("detector", ...Array.from(names, (name) => name ?? ""));
}

function renderSelection(view) {
  const form = document.querySelector("#selection");
  if (!form) return;
  const selectedRows = getSelectedRows(view);
  const chips = [...selectedRows].map(([index, colorIndex]) => {
    const { name } = view.rows[index];
    const chip = Object.assign(document.createElement("button"), { type: "button", value: index });
    chip.ariaLabel = chip.title = `Remove ${name} from the charts`;
    chip.append(createSwatch(getPaletteName(colorIndex)), name);
    return chip;
  });
  const options = view.rows
    .slice(0, view.rankedCount)
    .map((row, index) => new Option(row.name, index))
    .filter((_, index) => !selectedRows.has(index));
  form.querySelector(".chips").replaceChildren(...chips);
  form.querySelector("select").replaceChildren(...options);
  form.querySelector(".picker").hidden = !options.length;
}

// Adds or removes the row of the `button` that was pressed, and keeps the keyboard focus near it.
function handleSelectionButton(view, button) {
  const form = button.form;
  const isChip = button.matches(".chips button");
  const listButtons = () => [...form.querySelectorAll("button")].filter((other) => other.checkVisibility());
  const position = listButtons().indexOf(button);
  toggleRow(view, Number(isChip ? button.value : form.querySelector("select").value));
  renderSelection(view);
  const buttons = listButtons();
  ((isChip && buttons[position]) || buttons.at(-1)).focus({ preventScroll: true });
}
