// One detector's scores over time in one unit. The alarms are precomputed: see page_data.py.

const MAX_SCORE_CODE = 254;
const EVALUATION_ROLE = 2;
const [HEALTHY_LABEL, FAULTY_LABEL, CONFOUNDER_LABEL] = [0, 1, 3];
const POINT_TYPES = {
  notEvaluated: { name: "trained or calibrated", colorName: "grey" },
  noThreshold: { name: "score", colorName: "c0" },
  noAlarm: { name: "no alarm", colorName: "c0" },
  missedFault: { name: "missed fault", colorName: "c4" },
  alarm: { name: "alarm", colorName: "amber" },
  falseAlarm: { name: "false alarm", colorName: "alarm" },
  confounderAlarm: { name: "alarm on a confounder", colorName: "c3" },
};

// `isAlarm` is undefined if the threshold could not be applied.
function classifyPoint(role, label, isAlarm) {
  if (role !== EVALUATION_ROLE) return POINT_TYPES.notEvaluated;
  if (isAlarm === undefined) return POINT_TYPES.noThreshold;
  if (isAlarm && label === CONFOUNDER_LABEL) return POINT_TYPES.confounderAlarm;
  if (isAlarm) return label === HEALTHY_LABEL ? POINT_TYPES.falseAlarm : POINT_TYPES.alarm;
  return label === FAULTY_LABEL ? POINT_TYPES.missedFault : POINT_TYPES.noAlarm;
}

const readBit = (bytes, offset, index) => (bytes[offset + (index >> 3)] >> (7 - (index & 7))) & 1;

// Returns each point type that occurs, with the `indices` of its points.
function groupPoints({ header, bytes }, decision) {
  const groups = new Map();
  for (const index of header.x.keys()) {
    const isAlarm = decision && readBit(bytes, decision.alarms, index);
    const type = classifyPoint(header.role[index], header.label[index], isAlarm);
    if (!groups.has(type)) groups.set(type, { ...type, indices: [] });
    groups.get(type).indices.push(index);
  }
  return [...groups.values()];
}

function decodeScores({ header, bytes }, [offset, lowest, highest, isLog]) {
  return header.x.map((_, index) => {
    const code = bytes[offset + index];
    if (code > MAX_SCORE_CODE) return null;
    const value = lowest + (code / MAX_SCORE_CODE) * (highest - lowest);
    return isLog ? 10 ** value : value;
  });
}

function describeAlarms(header, timeline, decision) {
  if (!timeline) return "This run holds no scores of this detector here.";
  if (!decision) return "Its threshold failed or its plugin is not installed, so only its scores are shown.";
  const [falseAlarmCount, trueAlarmCount] = decision.counts;
  const formatRate = (count, total) => `${count} of ${total} (${((100 * count) / total).toFixed(1)}%)`;
  const sentences = [];
  if (header.healthyCount) sentences.push(`Healthy ${header.noun} that alarm: ${formatRate(falseAlarmCount, header.healthyCount)}.`);
  if (header.faultyCount) sentences.push(`Faulty ${header.noun} that alarm: ${formatRate(trueAlarmCount, header.faultyCount)}.`);
  if (header.isDownsampled) sentences.push(`Each point is the highest of several adjacent ${header.noun}.`);
  return sentences.join(" ");
}

// Returns the shaded area and the label of the unclear and the faulty stage.
function buildStageLayout({ onsets, x }) {
  const lifeEnd = findMax(x);
  const stages = Object.entries(onsets);
  return {
    shapes: stages.map(([name, onset]) => ({
      type: "rect", x0: onset, x1: name === "unclear" ? (onsets.faulty ?? lifeEnd) : lifeEnd,
      y0: 0, y1: 1, yref: "paper", layer: "below", line: { width: 0 },
      fillcolor: getColor(name === "faulty" ? "alarm" : "amber"), opacity: 0.13,
    })),
    annotations: stages.map(([name, onset], index) => ({
      text: `${name} from here ▸`, x: onset, xanchor: "right",
      y: 1, yref: "paper", yanchor: "top", yshift: -16 * index, showarrow: false,
    })),
  };
}

function buildPointTrace(header, { name, colorName, indices }, scores, yaxis) {
  const describePoint = (index) => {
    const position = header.recordNames[header.record[index]] ?? `${header.axis}: ${header.x[index]}`;
    return `${name}<br>${escapeText(position)}<br>about ${+scores[index]?.toPrecision(3)}`;
  };
  return {
    type: "scatter", mode: "markers", name, yaxis,
    x: indices.map((index) => header.x[index]),
    y: indices.map((index) => scores[index]),
    marker: { color: getColor(colorName), size: header.x.length > 600 ? 3.5 : 5.5 },
    hoverinfo: "text",
    hovertext: indices.map(describePoint),
  };
}

function buildThresholdTrace(header, limit, yaxis) {
  return {
    type: "scatter", mode: "lines", name: "threshold", yaxis,
    x: [header.x[0], findMax(header.x)],
    y: [limit, limit],
    line: { color: getColor("text"), width: 1.3, dash: "dash" },
    hoverinfo: "y",
  };
}

// Returns the part of the times `x` between the two sliders of `figure`.
function getZoomRange(figure, x) {
  const fractions = [...figure.querySelectorAll(".zoom input")].map((slider) => slider.value / 100);
  const [first, last] = [findMin(x), findMax(x)];
  return [findMin(fractions), findMax(fractions)].map((fraction) => (1 - fraction) * first + fraction * last);
}

// Draws one panel for each indicator of the row `entryId`. `unit` is a decoded payload.
function drawTimeline(figure, unit, entryId, percentile) {
  const { header } = unit;
  const timeline = header.timelines[entryId];
  const decision = timeline?.decisions[percentile];
  const element = figure.querySelector(".plot");
  figure.querySelector(".alarm-counts").textContent = describeAlarms(header, timeline, decision);
  element.hidden = !timeline;
  if (!timeline) return renderLegend(figure, []);

  const [start, end] = getZoomRange(figure, header.x);
  const groups = groupPoints(unit, decision);
  for (const group of groups) group.indices = group.indices.filter((index) => header.x[index] >= start && header.x[index] <= end);
  const margin = 0.02 * (end - start) || 1;
  const panels = (decision ?? timeline).scores;
  const layout = { ...buildStageLayout(header), height: 200 + (isPrinting() ? 70 : 130) * panels.length };
  const traces = [];
  for (const [index, panel] of panels.entries()) {
    const isLog = panel.at(-1);
    const scores = decodeScores(unit, panel);
    const axisSuffix = index ? index + 1 : "";
    const yaxis = `y${axisSuffix}`;
    const name = panels.length > 1 ? timeline.indicators[index] : "score";
    const title = decision && timeline.isRunning ? `running statistic of ${name}` : name;
    const panelTraces = groups.map((group) => buildPointTrace(header, group, scores, yaxis));
    if (decision) panelTraces.push(buildThresholdTrace(header, decision.limits[index], yaxis));
    traces.push(...panelTraces);
    layout[`yaxis${axisSuffix}`] = {
      ...buildAxisLayout({ title, log: isLog }, panelTraces.flatMap((trace) => trace.y), 210),
      domain: [1 - (index + 1) / panels.length + 0.03, 1 - index / panels.length],
    };
    layout.xaxis = { ...buildAxisLayout({ title: header.axis }, [], 300), range: [start - margin, end + margin], anchor: yaxis };
  }
  const legend = [...groups];
  if (decision) {
    const limits = decision.limits.map((limit) => (limit === null ? "none" : +limit.toPrecision(4)));
    legend.push({ name: `threshold: ${limits.join(", ")}`, colorName: "text", style: "guide" });
  }
  renderLegend(figure, legend);
  schedulePlot(element, traces, layout);
}
