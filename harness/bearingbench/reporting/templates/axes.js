// The Plotly layout of an `Axis` of chart.py.

// Returns a number in full, such as "0.002" or "5,000", unless that would be long.
function formatTick(axis, value) {
  const number = +(axis.percent ? 100 * value : value).toPrecision(3);
  const isLong = number < 1e-4 || number >= 1e7;
  const text = isLong ? number.toExponential() : number.toLocaleString("en", { maximumSignificantDigits: 3 });
  return axis.percent ? `${text}%` : text;
}

// Returns the densest series of round values from `lowest` to `highest` that has at most `maxCount`.
function findLogTicks(lowest, highest, maxCount) {
  const firstExponent = Math.floor(Math.log10(lowest));
  const exponents = Array.from({ length: Math.ceil(Math.log10(highest)) - firstExponent + 1 }, (_, index) => firstExponent + index);
  let ticks;
  for (const mantissas of [[1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3], [1]]) {
    const values = exponents.flatMap((exponent) => mantissas.map((mantissa) => +`${mantissa}e${exponent}`));
    ticks = values.filter((value) => value >= lowest && value <= highest);
    if (ticks.length <= maxCount) return ticks;
  }
  return ticks.filter((_, index) => index % Math.ceil(ticks.length / maxCount) === 0);
}

// `values` are the coordinates on `axis`, and `lengthPixels` is about its length.
function buildAxisLayout(axis, values, lengthPixels) {
  const layout = {
    title: { text: wrapText(axis.title ?? "", Math.max(Math.floor(lengthPixels / 8), 20)), standoff: 8, font: { size: getFontSize() } },
    gridcolor: getColor("border"),
    zeroline: false,
    automargin: true,
    fixedrange: true,
    exponentformat: "e", // a superscript would be smaller than the other text
    minexponent: 6,
    separatethousands: true,
    ticklabelstandoff: 5,
  };
  if (axis.percent) layout.tickformat = ".2~%";
  const drawn = values.filter((value) => Number.isFinite(value) && (value > 0 || !axis.log));
  const [lowest, highest] = [findMin(drawn), findMax(drawn)];
  if (axis.labels) {
    layout.tickvals = [...axis.labels.keys()];
    layout.ticktext = axis.labels.map((label) => wrapText(label, lengthPixels < 450 ? 23 : Math.floor(lengthPixels / 15)));
    layout.range = [-0.5, axis.labels.length - 0.5];
  } else if (axis.ticks) {
    layout.tickvals = axis.ticks.map(([value]) => value);
    layout.ticktext = axis.ticks.map(([, label]) => escapeText(label));
  } else if (axis.log && drawn.length) {
    const ticks = findLogTicks(lowest, highest, Math.min(Math.max(Math.floor(lengthPixels / 60), 4), 8));
    // A range with under two round values is so narrow that a linear axis looks the same.
    if (ticks.length > 1) Object.assign(layout, { type: "log", tickvals: ticks, ticktext: ticks.map((tick) => formatTick(axis, tick)) });
  } else if (lowest === highest) {
    layout.tickvals = [lowest]; // Plotly would label a range of ±1, with rates above 100%
  }
  return { type: "linear", ...layout };
}
