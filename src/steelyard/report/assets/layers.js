// Groups what the trade-off charts draw into layers of one style, and shows their legend.
//
// A layer is { label, points, color, glyph, symbol, size, lineWidth }, with the optional
// `isSelectable`, `hasIntervals`, `dash` and `baseline`.
"use strict";

// Open symbols of growing size, so that equal points of overlaid runs do not hide each other.
const RUN_SYMBOLS = [["○", "circle-open"], ["□", "square-open"], ["◇", "diamond-open"]];
const BASELINE_SYMBOLS = {
  user: [["■", "square"], ["★", "star"], ["▶", "triangle-right"]],
  constant: [["◆", "diamond"], ["▲", "triangle-up"], ["▼", "triangle-down"]],
  random: [["✖", "x"]],
};
const MAX_BASELINE_DISTANCE = 3; // In ranges of the front.

// By baseline name, for those that the user has toggled.
const baselineVisibility = new Map();

// By default, a far worse automatic baseline is hidden, since it would compress the front to a dot.
function isBaselineVisible(baseline, ranges) {
  const isFarWorse = objectives.some((objective) => ranges[objective.index].hasVariation
    && normalizeValue(baseline.values[objective.index], objective, ranges) < -MAX_BASELINE_DISTANCE);
  return baselineVisibility.get(baseline.name) ?? (baseline.kind === "user" || !isFarWorse);
}

function buildRunLayers(run, { candidates, limits }) {
  const isOverlay = runs.length > 1;
  const [glyph, symbol] = isOverlay ? RUN_SYMBOLS[run.index % RUN_SYMBOLS.length] : ["●", "circle"];
  const style = { glyph, symbol, size: 9 + 4 * run.index, lineWidth: 1.5, isSelectable: candidates.includes(run.points[0]) };
  const prefix = isOverlay ? `${run.name}: ` : "";
  const pointsByStatus = Object.groupBy(run.points, (point) => getPointStatus(point, limits));
  return [
    { ...style, points: pointsByStatus.violated, color: "excluded", label: `${prefix}outside a limit` },
    { ...style, points: pointsByStatus.marginal, color: "marginal", label: `${prefix}within noise of a limit`, hasIntervals: true },
    { ...style, points: pointsByStatus.satisfied, color: run.color, label: isOverlay ? run.name : "the policy" },
  ];
}

function buildBaselineLayer(baseline, index, baselines) {
  const symbols = BASELINE_SYMBOLS[baseline.kind];
  const indexInKind = baselines.slice(0, index).filter(({ kind }) => kind === baseline.kind).length;
  const [glyph, symbol] = symbols[indexInKind % symbols.length];
  const color = baseline.kind === "user" ? "user-baseline" : "baseline";
  return { baseline, label: baseline.name, points: [baseline], color, glyph, symbol, size: 14, lineWidth: 2, dash: "dash", hasIntervals: true };
}

// In drawing order. Runs whose values are another measure than those of `activeRun` are omitted.
function buildLayers(selected, activeRun, request) {
  const { reference, baselines, measure } = activeRun;
  return [
    {
      label: reference?.label, points: reference?.values.map((values) => ({ values })),
      color: "muted", glyph: "＋", symbol: "cross-thin-open", size: 11, lineWidth: 1, dash: "dot",
    },
    ...baselines.map(buildBaselineLayer),
    ...runs.filter((run) => run.measure === measure).flatMap((run) => buildRunLayers(run, request)),
    {
      label: "selected", points: selected && [selected], isSelectable: true, hasIntervals: true,
      color: "selected", glyph: "◉", symbol: "circle", size: 15, lineWidth: 4,
    },
  ].filter((layer) => layer.points?.length);
}

function showLegend(layers, ranges, onToggle) {
  const focusedName = document.activeElement.closest("#legend input")?.name;
  const orderedLayers = [...layers.filter((layer) => !layer.baseline).toReversed(), ...layers.filter((layer) => layer.baseline)];
  query("#legend").replaceChildren(...orderedLayers.map((layer) => {
    const content = [createGlyph(layer.glyph, layer.color), layer.label];
    if (!layer.baseline) return createElement("span", "", ...content);
    const checkbox = Object.assign(createElement("input"), {
      type: "checkbox", name: layer.baseline.name, checked: isBaselineVisible(layer.baseline, ranges),
    });
    checkbox.addEventListener("change", () => {
      baselineVisibility.set(checkbox.name, checkbox.checked);
      onToggle();
    });
    return createElement("label", "", checkbox, ...content);
  }));
  queryAll("#legend input").find((checkbox) => checkbox.name === focusedName)?.focus();
}

function formatHoverText(layer, point, ranges) {
  const lines = objectives.map(({ label, index }) => `${escapeLabel(label)}: ${formatValue(point.values[index], ranges[index])}`);
  return [escapeLabel(point.number ? `${layer.label}, point ${point.number}` : layer.label), ...lines].join("<br>");
}

// Plotly reports clicks on the closest hoverable point, so only selectable points and baselines are.
const getHoverInfo = (layer) => (layer.isSelectable || layer.baseline ? "text" : "skip");
