// Draws a `Chart` of chart.py with Plotly. A `colorName` is the name of a CSS variable.

const PALETTE_SIZE = 8;
const getPaletteName = (index) => `c${index % PALETTE_SIZE}`;
const getFontSize = () => (isPrinting() ? 10 : 12); // in pixels
const getColor = (colorName) => getComputedStyle(document.documentElement).getPropertyValue(`--${colorName}`).trim();

// `Math.max(...values)` would overflow the call stack on a long array.
const findMax = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const findMin = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

// Plotly interprets tags and formulas in its text, so users' text is escaped.
const escapeText = (text) => text.replace(/[&<>$]/g, (character) => `&#${character.charCodeAt(0)};`);

function wrapText(text, maxLength) {
  const lines = text.match(new RegExp(`\\S.{0,${maxLength - 1}}(?=\\s|$)|\\S{1,${maxLength}}`, "gu")) ?? [];
  return lines.map(escapeText).join("<br>");
}

function createSwatch(colorName, style = "") {
  const swatch = Object.assign(document.createElement("span"), { className: `swatch ${style}` });
  swatch.style.color = `var(--${colorName})`;
  return swatch;
}

function renderLegend(figure, entries) {
  const items = entries.map(({ name, colorName, style }) => {
    const item = document.createElement("li");
    item.append(createSwatch(colorName, style), name);
    return item;
  });
  figure.querySelector(".legend").replaceChildren(...items);
}

const viewportObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) if (isIntersecting) target.renderPlot();
  },
  { rootMargin: "400px" },
);

// Sets the height of `element` at once, but renders it only when it is near the viewport, or for print.
function schedulePlot(element, traces, layout) {
  const font = { family: "system-ui, sans-serif", size: getFontSize(), color: getColor("muted") };
  const defaults = {
    width: element.clientWidth,
    font,
    margin: { l: 10, r: 14, t: 12, b: 10 },
    paper_bgcolor: getColor("card"),
    plot_bgcolor: getColor("card"),
    showlegend: false,
    hovermode: "closest",
    hoverlabel: { bgcolor: getColor("card"), font: { ...font, color: getColor("text") } },
    dragmode: false, // a drag scrolls the page
  };
  element.renderPlot = async () => {
    viewportObserver.unobserve(element);
    await Plotly.react(element, traces, { ...defaults, ...layout }, { displayModeBar: false, showTips: false });
    element.ariaBusy = "false";
  };
  element.style.height = `${layout.height}px`;
  element.ariaBusy = "true";
  if (isPrinting()) return element.renderPlot();
  viewportObserver.unobserve(element); // observing it again makes the observer report its current state
  viewportObserver.observe(element);
}

function formatCoordinate(axis, value) {
  const number = axis.percent ? `${+(100 * value).toFixed(2)}%` : `${+value?.toPrecision(4)}`;
  const text = value > axis.ceiling ? `> ${axis.ceiling}` : (axis.labels?.[value] ?? number);
  return escapeText(axis.title ? `${axis.title}: ${text}` : text);
}

function buildTrace(series, chart, yOffset) {
  const { style } = series;
  const color = getColor(series.colorName);
  const name = escapeText(series.name);
  return {
    type: "scatter",
    name,
    x: series.x,
    y: yOffset ? series.y.map((y) => y + yOffset) : series.y,
    mode: { line: "lines+markers", dots: "markers", rings: "markers" }[style] ?? "lines",
    line: { color, width: style === "guide" ? 1.3 : 2, dash: style === "guide" ? "dash" : "solid" },
    marker: {
      size: style === "line" && !chart.y.labels ? 6 : 9,
      color: style === "rings" ? getColor("card") : color,
      line: { color, width: style === "rings" ? 2 : 0 },
    },
    cliponaxis: false,
    hoverinfo: style === "span" ? "skip" : "text",
    hovertext: series.x.map((x, index) =>
      [name, formatCoordinate(chart.x, x), formatCoordinate(chart.y, series.y[index])].join("<br>"),
    ),
  };
}

// Returns the series to draw, each with its `colorName`. The grey `background` ones have no legend entry.
function assignColors(chart, selectedRows) {
  const background = [];
  const foreground = [];
  let colorIndex = 0;
  for (const series of chart.series) {
    if (series.row === undefined) {
      const colorName = { span: "grey", guide: "muted" }[series.style] ?? getPaletteName(colorIndex++);
      foreground.push({ ...series, colorName });
    } else if (selectedRows.has(series.row)) {
      foreground.push({ ...series, colorName: getPaletteName(selectedRows.get(series.row)) });
    } else if (chart.show_unselected) {
      background.push({ ...series, colorName: "grey" });
    }
  }
  return { background, foreground };
}

// Returns the layout of a categorical `yaxis`: striped, top down, and with room for `seriesCount` per category.
function buildCategoryLayout(yaxis, seriesCount) {
  const categoryCount = yaxis.tickvals.length;
  const lineCount = findMax(yaxis.ticktext.map((text) => text.split("<br>").length));
  const categoryHeight = Math.max(categoryCount < 7 && !isPrinting() ? 44 : 2.2 * getFontSize(), 1.33 * getFontSize() * lineCount + 4, 7 * seriesCount);
  const stripe = { type: "rect", xref: "paper", x0: 0, x1: 1, layer: "below", line: { width: 0 }, fillcolor: getColor("border"), opacity: 0.35 };
  return {
    yaxis: { ...yaxis, range: yaxis.range.toReversed(), showgrid: false },
    height: 70 + categoryCount * categoryHeight,
    shapes: yaxis.tickvals.filter((y) => y % 2 === 0).map((y) => ({ ...stripe, y0: y - 0.5, y1: y + 0.5 })),
  };
}

// `selectedRows` maps the index of each selected leaderboard row to its colour index.
function drawChart(figure, selectedRows) {
  figure.charts ??= JSON.parse(figure.dataset.charts);
  const chart = figure.charts[figure.querySelector("select")?.value ?? 0];
  const element = figure.querySelector(".plot");
  const { background, foreground } = assignColors(chart, selectedRows);

  // Within a category, the selected rows are offset so that none hides another.
  const offsetSeries = chart.y.labels ? foreground.filter((series) => series.row !== undefined) : [];
  const traces = [...background, ...foreground].map((series) => {
    const index = offsetSeries.indexOf(series);
    return buildTrace(series, chart, index < 0 ? 0 : (0.6 * (index + 0.5)) / offsetSeries.length - 0.3);
  });

  figure.classList.toggle("double-height", chart.y.labels?.length > 12);
  figure.classList.toggle("long-labels", chart.y.labels?.some((label) => label.length > 22) ?? false);
  const height = isPrinting() ? 220 : 320;
  const layout = {
    xaxis: buildAxisLayout(chart.x, traces.flatMap((trace) => trace.x), element.clientWidth),
    yaxis: buildAxisLayout(chart.y, traces.flatMap((trace) => trace.y), chart.y.labels ? element.clientWidth : height),
    height,
    shapes: [],
  };
  if (chart.y.labels) Object.assign(layout, buildCategoryLayout(layout.yaxis, offsetSeries.length));
  renderLegend(figure, chart.show_legend === false ? [] : foreground.filter((series) => series.name));
  return schedulePlot(element, traces, layout);
}
