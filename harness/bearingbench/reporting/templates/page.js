// The controls. page.py renders a view for each selection; this script only inserts and draws them.
// A control writes to the URL's parameters, and everything that is drawn reads from them.

const root = document.documentElement;
const main = document.querySelector("main");
const controls = document.querySelector("#controls");
const selections = JSON.parse(controls?.getAttribute("data-selections") ?? "[]");
const state = {
  viewIndex: 0, // the document holds the HTML of the first view
  view: null,
  unit: null,
};

// The inverse of `encode_payload` in page_data.py.
async function decodePayload(elementId) {
  const text = atob(document.getElementById(elementId).textContent);
  const compressed = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const headerLength = bytes.indexOf("\n".charCodeAt(0));
  const header = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headerLength)));
  return { header, bytes: bytes.subarray(headerLength + 1) };
}

// Updates run one at a time, so that a slow one cannot overwrite a later one.
let updateQueue = Promise.resolve();
let pendingCount = 0;
function scheduleUpdate(update) {
  pendingCount += 1;
  main.ariaBusy = "true";
  updateQueue = updateQueue.then(update).catch(reportError).then(() => {
    pendingCount -= 1;
    main.ariaBusy = String(pendingCount > 0);
  });
}

// Limits each control to the values that exist under those before it. Returns the selected view's index.
function restoreControls() {
  let candidates = selections;
  for (const [index, select] of [...controls.elements].entries()) {
    const values = [...new Set(candidates.map((selection) => selection[index]))];
    const requested = parameters.get(select.name);
    const selected = values.includes(requested) ? requested : values[0];
    if (select.name === "percentile") values.sort((a, b) => a - b);
    select.replaceChildren(...values.map((value) => new Option(value || "all", value)));
    select.value = selected;
    select.parentNode.hidden = values.length < 2; // the verdict states the only value
    candidates = candidates.filter((selection) => selection[index] === selected);
  }
  return selections.indexOf(candidates[0]);
}

async function restoreView() {
  const viewIndex = restoreControls();
  state.view = (await decodePayload(`view-${viewIndex}`)).header;
  if (viewIndex !== state.viewIndex) {
    for (const element of main.querySelectorAll(".js-plotly-plot")) Plotly.purge(element);
    viewportObserver.disconnect();
    main.style.minHeight = `${main.offsetHeight}px`; // keeps the scroll position
    // The templates have escaped this HTML.
    for (const [id, html] of Object.entries(state.view.html)) document.getElementById(id).innerHTML = html;
    state.viewIndex = viewIndex;
  }
  for (const link of controls.querySelectorAll("a")) link.hidden = !document.querySelector(link.hash);
  for (const select of main.querySelectorAll(".chart select")) restoreSelect(select, select.name);
  renderSelection(state.view);
  await restoreTimeline();
}

async function restoreTimeline() {
  const figure = main.querySelector("#timeline");
  if (!figure) return;
  const [rowSelect, unitSelect] = figure.querySelectorAll("select");
  const rows = state.view.rows.filter((row) => row.hasScores);
  if (!rowSelect.length) rowSelect.append(...rows.map((row) => new Option(row.name, row.id)));
  rowSelect.selectedIndex = Math.max(findRow(parameters.get("timeline"), rows), 0);
  restoreSelect(unitSelect, "unit");
  for (const slider of figure.querySelectorAll("input")) slider.value = parameters.get(slider.name) ?? slider.defaultValue;
  state.unit = await decodePayload(`unit-${unitSelect.value}`);
}

async function restorePage() {
  if (controls) await restoreView();
  document.querySelectorAll(".table").forEach(restoreTable);
  document.querySelectorAll("details").forEach(restoreDetails);
  drawAllFigures();
  main.style.minHeight = "";
}

function followUrl() {
  if (readUrl().isAnchor && state.view) return; // the browser has scrolled, and nothing else changed
  scheduleUpdate(async () => {
    await restorePage();
    document.getElementById(parameters.get("section"))?.scrollIntoView();
  });
}

function drawFigure(figure) {
  if (figure.id !== "timeline") return drawChart(figure, getSelectedRows(state.view));
  const entryId = figure.querySelector("[name=timeline]").value;
  return drawTimeline(figure, state.unit, entryId, controls.elements.percentile.value);
}

function drawAllFigures() {
  root.style.setProperty("--controls", `${controls?.offsetHeight ?? 0}px`);
  root.style.setProperty("--selection", `${main.querySelector("#selection")?.offsetHeight ?? 0}px`);
  if (state.view) main.querySelectorAll("figure").forEach(drawFigure);
}

controls?.addEventListener("change", ({ target }) => {
  setParameter(target.name, target.value);
  scheduleUpdate(restorePage);
});
main.addEventListener("change", ({ target }) => {
  const figure = target.closest("figure");
  if (!figure) return;
  if (target.matches("select")) saveSelect(target, target.name);
  else setParameter(target.name, target.value);
  scheduleUpdate(async () => {
    if (figure.id === "timeline") await restoreTimeline();
    drawFigure(figure);
  });
});
document.addEventListener("click", ({ target }) => {
  const summary = target.closest("summary");
  if (summary) saveDetails(summary.parentNode);
  const button = target.closest("#selection button");
  if (!button) return;
  handleSelectionButton(state.view, button);
  scheduleUpdate(drawAllFigures);
});
let previousWidth = root.clientWidth;
addEventListener("resize", () => {
  // Only the width counts, since a phone's viewport height changes as it scrolls.
  if (previousWidth !== root.clientWidth) scheduleUpdate(drawAllFigures);
  previousWidth = root.clientWidth;
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => scheduleUpdate(drawAllFigures));
addEventListener("hashchange", followUrl);
followUrl();
