// The validation curve, and the training episodes' utility and regret.
"use strict";

function makeCurveTrace(run, x, y, mode) {
  return {
    x, y, mode, line: { color: getColor(run.color), width: 2 }, marker: { size: 7 },
    hovertemplate: `${escapeLabel(run.name)}<br>%{y:.4g} at step %{x:,.0f}<extra></extra>`,
  };
}

function makeCurveLayout(title, rangemode) {
  return { xaxis: makeAxis("training steps", { tickformat: "~s", rangemode: "tozero" }), yaxis: makeAxis(title, { rangemode }) };
}

function makeValidationTraces(run) {
  const { steps, utilities, intervals, selected_step: selectedStep } = run.validationCurve;
  const [lows, highs] = [0, 1].map((end) => intervals.map((interval, index) => interval[end] ?? utilities[index]));
  const band = {
    x: [...steps, ...steps.toReversed()], y: [...highs, ...lows.toReversed()],
    mode: "none", fill: "toself", fillcolor: getColor(run.color), opacity: 0.18, hoverinfo: "skip",
  };
  const selectedMarker = {
    x: [selectedStep], y: [utilities[steps.indexOf(selectedStep)]], mode: "markers", hoverinfo: "skip",
    marker: { symbol: "circle-open", size: 16, color: getColor("selected"), line: { width: 2.5 } },
  };
  return [band, makeCurveTrace(run, steps, utilities, "lines+markers"), selectedMarker];
}

function buildValidationChart() {
  const validatedRuns = runs.filter((run) => run.validationCurve);
  return { data: validatedRuns.flatMap(makeValidationTraces), layout: makeCurveLayout("utility, higher is better", "normal") };
}

function buildTrainingChart(metric, title, rangemode) {
  const data = runs.filter((run) => run.trainingCurves[metric]).map((run) => {
    const { step, [metric]: values } = run.trainingCurves;
    return makeCurveTrace(run, step, values, step.length > 1 ? "lines" : "markers");
  });
  return { data, layout: makeCurveLayout(title, rangemode) };
}

const CURVE_BUILDERS = {
  validation: buildValidationChart,
  utility: () => buildTrainingChart("utility", "utility, higher is better", "normal"),
  regret: () => buildTrainingChart("regret", "regret, lower is better", "tozero"),
};

// Plotly cannot measure a chart inside a closed <details>.
function drawVisibleCurves() {
  for (const element of queryAll(".curve")) {
    if (element.checkVisibility()) drawChart(element, CURVE_BUILDERS[element.id]());
  }
}
