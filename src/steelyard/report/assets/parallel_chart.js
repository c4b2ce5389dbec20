// Parallel coordinates, with one horizontal axis for each objective, so that names fit any width.
// Drawn with ordinary lines, since Plotly's own parallel coordinates cannot be hovered or clicked.
"use strict";

// Plotly detects hovers and clicks at vertices only, so each segment is subdivided.
const VERTICES_PER_SEGMENT = 16;

// The [x, y] vertices of a polyline through (`positions[i]`, i).
function subdividePolyline(positions, vertexCount) {
  return Array.from({ length: (positions.length - 1) * vertexCount + 1 }, (_, vertexIndex) => {
    const y = vertexIndex / vertexCount;
    const [start, end] = [positions[Math.floor(y)], positions[Math.ceil(y)]];
    return [start + (end - start) * (y % 1), y];
  });
}

function makeParallelTrace(layer, mode, axisRanges, ranges) {
  const vertices = layer.points.flatMap((point) => {
    const positions = objectives.map((objective) => normalizeValue(point.values[objective.index], objective, axisRanges));
    const text = formatHoverText(layer, point, ranges);
    const vertexCount = mode === "lines" && layer.isSelectable ? VERTICES_PER_SEGMENT : 1;
    return [...subdividePolyline(positions, vertexCount), [null, null]].map(([x, y]) => ({ x, y, id: point.id, text }));
  });
  const [x, y, customdata, hovertext] = ["x", "y", "id", "text"].map((key) => vertices.map((vertex) => vertex[key]));
  return {
    mode, x, y, customdata, hovertext, hoverinfo: getHoverInfo(layer),
    opacity: Math.min(1, Math.max(0.3, 6 / layer.points.length)),
    line: { color: getColor(layer.color), width: layer.lineWidth, dash: layer.dash },
    marker: { ...makeMarker(layer), size: 0.8 * layer.size },
  };
}

function makeAxisLabels(objective, axisRange, range) {
  const makeLabel = (text, x, yshift, color) => ({
    text, x, y: objective.index, yshift, xanchor: x ? "right" : "left", showarrow: false, borderpad: 0,
    bgcolor: getColor("label-background"), font: { color: getColor(color) },
  });
  const ends = objective.sign > 0 ? [axisRange.low, axisRange.high] : [axisRange.high, axisRange.low];
  return [
    makeLabel(`${escapeLabel(objective.label, 24)}, ${describeDirection(objective)}`, 0, 16, "text"),
    ...ends.map((end, x) => makeLabel(formatValue(end, range), x, -15, "muted")),
  ];
}

function buildParallelChart(layers, { ranges, limits }) {
  const axisRanges = computeRanges(layers.flatMap((layer) => layer.points));
  const shapes = limits.filter((limit) => limit.probability === null).map(({ objective, value }) => ({
    type: "line", x0: -0.02, x1: Math.max(-0.02, normalizeValue(value, objective, axisRanges)), y0: objective.index, y1: objective.index,
    line: { color: getColor("limit"), width: 10 }, opacity: 0.4,
  }));
  return {
    data: layers.flatMap((layer) => ["lines", "markers"].map((mode) => makeParallelTrace(layer, mode, axisRanges, ranges))),
    layout: {
      shapes, margin: { l: 0, r: 0, t: 0, b: 0 },
      annotations: objectives.flatMap((objective) => makeAxisLabels(objective, axisRanges[objective.index], ranges[objective.index])),
      xaxis: { visible: false, fixedrange: true, range: [-0.025, 1.025] },
      yaxis: makeAxis("", { range: [objectives.length - 0.6, -0.4], dtick: 1, tick0: 0, showticklabels: false, gridcolor: getColor("muted") }),
    },
  };
}
