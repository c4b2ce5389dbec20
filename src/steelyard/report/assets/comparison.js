// The paired comparison of the selected point with each baseline of its run.
"use strict";

const RELATION_LABELS = {
  dominates: "The selected point dominates it",
  dominated: "It dominates the selected point",
  trade_off: "A trade-off",
  undecided: "No clear winner",
};

// "better", "worse" or "unclear", by whether the paired interval excludes zero.
function classifyDifference(interval, { sign }) {
  if (interval.includes(null)) return "unclear";
  if (interval.every((end) => sign * end > 0)) return "better";
  return interval.every((end) => sign * end < 0) ? "worse" : "unclear";
}

function createDifferenceRow(baseline, comparison, objective, range) {
  const { index } = objective;
  const header = createElement("th", "", objective.label);
  header.scope = "row";
  const row = createElement("tr", "", header, createElement("td", "number", formatValue(baseline.values[index], range)));
  if (!comparison) return row;
  const [difference, interval] = [comparison.differences[index], comparison.intervals[index]];
  const outcome = classifyDifference(interval, objective);
  const differenceText = formatDifference(difference, range);
  const intervalText = interval.includes(null) ? "no interval" : formatInterval(interval, range, formatDifference);
  const outcomeText = outcome === "unclear" && intervalText === "0" ? "equal" : outcome;
  row.append(createElement("td", "number",
    createElement("span", `difference ${outcome}`, `${difference > 0 && differenceText !== "0" ? "+" : ""}${differenceText} ${outcomeText}`),
    intervalText !== differenceText && createElement("small", "muted", intervalText)));
  return row;
}

function createComparisonCard(point, baseline, request, onSelect) {
  const comparison = point.comparisons[baseline.index];
  const headers = ["Objective", "Baseline", comparison && "Point − baseline"].filter(Boolean);
  const table = createElement("table", "",
    createElement("thead", "", createElement("tr", "", ...headers.map((text, column) => createElement("th", column ? "number" : "", text)))),
    createElement("tbody", "", ...objectives.map((objective) => createDifferenceRow(baseline, comparison, objective, request.ranges[objective.index]))));
  const dominating = filterFeasible(point.run.points, request.limits).filter((other) => other.comparisons[baseline.index]?.relation === "dominates");
  const canDominate = comparison?.relation !== "dominates" && dominating.length > 0;
  const conclusion = createElement("details", "muted conclusion", createElement("summary", "", "Across the whole front"), baseline.conclusion);
  conclusion.open = baseline.kind === "user";
  return createElement("article", "card comparison",
    createElement("h4", "name", baseline.name),
    createElement("p", "muted", [baseline.description, ...describeEpisodes(baseline)].join(" · ")),
    createElement("p", `badge ${comparison?.relation ?? ""}`, comparison ? RELATION_LABELS[comparison.relation] : "Not run on this point's seeds"),
    table,
    conclusion,
    canDominate && createButton("Select a point that dominates it", () => onSelect(selectBest(dominating, request))));
}

function showComparisons(point, request, onSelect) {
  const { baselines } = point.run;
  query("#baselines").hidden = !baselines.length;
  query("#comparisons").replaceChildren(...baselines.map((baseline) => createComparisonCard(point, baseline, request, onSelect)));
}
