// The trade-off between two objectives, and the 3-D view of three.
"use strict";

const AXIS_PADDING = 0.07;

function makeMarker({ symbol, size, color }) {
  const isOpen = symbol.endsWith("open");
  return { symbol, size, color: getColor(color), line: { width: isOpen ? 2 : 1, color: getColor(isOpen ? color : "surface") } };
}

function makeScatterTrace(layer, axes, ranges) {
  const [x, y, z] = axes.map(({ index }) => layer.points.map((point) => point.values[index]));
  return {
    mode: "markers", x, y, z, marker: makeMarker(layer),
    customdata: layer.points.map((point) => point.id),
    hovertext: layer.points.map((point) => formatHoverText(layer, point, ranges)),
    hoverinfo: getHoverInfo(layer),
  };
}

function makeErrorBars(layer, { index }) {
  if (!layer.hasIntervals) return undefined;
  const [arrayminus, array] = [0, 1].map((end) =>
    layer.points.map(({ values, intervals }) => Math.abs((intervals[index][end] ?? values[index]) - values[index])));
  return { array, arrayminus, symmetric: false, color: getColor(layer.baseline ? "excluded" : layer.color), thickness: 1.5, width: 0 };
}

function computeAxisRange(layers, { index }) {
  const range = computeRange(layers.flatMap((layer) => layer.points.map((point) => point.values[index])));
  const padding = range.span * (range.hasVariation ? AXIS_PADDING : 0.5);
  return { ...range, ends: [range.low - padding, range.high + padding] };
}

// A dashed line, and shading on its worse side. `axisName` is "x" or "y".
function makeLimitShapes(limit, axisName, axisRange) {
  const otherName = axisName === "x" ? "y" : "x";
  const makeShape = (start, style) => ({
    [`${axisName}0`]: start, [`${axisName}1`]: limit.value,
    [`${otherName}ref`]: "paper", [`${otherName}0`]: 0, [`${otherName}1`]: 1, layer: "below", ...style,
  });
  return [
    makeShape(axisRange.ends[limit.objective.sign > 0 ? 0 : 1], { type: "rect", fillcolor: getColor("limit"), opacity: 0.08, line: { width: 0 } }),
    makeShape(limit.value, { type: "line", line: { color: getColor("limit"), width: 1.5, dash: "dash" } }),
  ];
}

// Each label extends towards the chart's center, and is stacked on those of nearby baselines.
function makeBaselineLabels(layers, axes, axisRanges) {
  const positions = [];
  return layers.filter((layer) => layer.baseline).map(({ baseline, color }) => {
    const [x, y] = axes.map(({ index }) => baseline.values[index]);
    const position = [axisRanges[0].normalize(x), axisRanges[1].normalize(y)];
    const stackIndex = positions.filter(([u, v]) => Math.abs(u - position[0]) < 0.4 && Math.abs(v - position[1]) < 0.07).length;
    positions.push(position);
    const isRight = position[0] > 0.5;
    return {
      x, y, text: escapeLabel(baseline.name, 24), showarrow: false, font: { color: getColor(color) },
      xanchor: isRight ? "right" : "left", xshift: isRight ? -4 : 4, yshift: (position[1] > 0.9 ? -1 : 1) * (15 + 15 * stackIndex),
    };
  });
}

function buildScatterChart(axes, layers, { ranges, limits }) {
  const axisRanges = axes.map((objective) => computeAxisRange(layers, objective));
  const [xaxis, yaxis] = axes.map((objective, axisIndex) =>
    makeAxis(`${escapeLabel(objective.label, 24)}, ${describeDirection(objective)}`, { range: axisRanges[axisIndex].ends }));
  // A limit with a probability bounds a quantile, which these axes do not show.
  const shapes = axes.flatMap((objective, axisIndex) => limits
    .filter((limit) => limit.objective === objective && limit.probability === null)
    .flatMap((limit) => makeLimitShapes(limit, "xy"[axisIndex], axisRanges[axisIndex])));
  return {
    data: layers.map((layer) => ({
      ...makeScatterTrace(layer, axes, ranges), error_x: makeErrorBars(layer, axes[0]), error_y: makeErrorBars(layer, axes[1]),
    })),
    layout: { xaxis, yaxis, shapes, annotations: makeBaselineLabels(layers, axes, axisRanges) },
  };
}

function buildScatter3dChart(layers, { ranges }) {
  const [xaxis, yaxis, zaxis] = objectives.map(({ label }) => ({
    title: { text: escapeLabel(label, 16) }, nticks: 4, tickformat: ".4~g", tickfont: { size: 12, color: getColor("muted") },
    gridcolor: getColor("excluded"), zeroline: false, showspikes: false,
  }));
  const data = layers.map((layer) => ({
    ...makeScatterTrace(layer, objectives, ranges), type: "scatter3d",
    // The 3-D renderer has fewer symbols, and draws them larger.
    marker: { symbol: /^(circle|square|diamond)/.test(layer.symbol) ? layer.symbol : "cross", size: layer.size / 2, color: getColor(layer.color) },
  }));
  const camera = { eye: { x: 1.65, y: 1.65, z: 0.75 }, center: { x: 0, y: 0, z: -0.2 } };
  return {
    data,
    layout: { margin: { l: 0, r: 0, t: 0, b: 0 }, scene: { xaxis, yaxis, zaxis, camera, aspectmode: "cube", dragmode: "turntable" } },
  };
}
