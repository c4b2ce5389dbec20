// The selected point's totals: a card for each objective, with the distribution over episodes.
"use strict";

// `bands` are { className, interval }, drawn in order along `axis`.
function createDistributionRow(label, valueText, bands, axis) {
  const track = createElement("div", "track", ...bands.map(({ className, interval: [low, high] }) => {
    const band = createElement("span", className);
    const [start, end] = [low, high].map((value) => 100 * Math.min(1, Math.max(0, axis.normalize(value))));
    Object.assign(band.style, { left: `${start}%`, width: `${end - start}%` });
    return band;
  }));
  return createElement("div", "distribution-row", createElement("span", "", label), createElement("span", "number", valueText), track);
}

function createDistribution(point, objective, baselines, limit, range) {
  const { index } = objective;
  const getBand = (className, level) => ({
    className, interval: [level, 1 - level].map((end) => getQuantile(point, objective, end)),
  });
  const getMark = (className, value) => ({ className, interval: [value, value] });
  const spread = point.quantiles ? [getBand("extremes", 0), getBand("outer", 0.05), getBand("inner", 0.25)] : [];
  const rows = [
    { label: "Selected point", mean: point.values[index], bands: [...spread, getMark("mean", point.values[index])] },
    ...baselines.map(({ name, kind, values }) => ({ label: name, mean: values[index], bands: [getMark(`mean baseline ${kind}`, values[index])] })),
  ];
  const limitMarks = limit ? [getMark("limit-line", limit.value)] : [];
  const axis = computeRange([...rows.flatMap((row) => row.bands), ...limitMarks].flatMap((band) => band.interval));
  return createElement("div", "distribution",
    ...rows.map(({ label, mean, bands }) => createDistributionRow(label, formatValue(mean, range), [...bands, ...limitMarks], axis)));
}

function describeUncertainty(point, objective, range) {
  const interval = point.intervals[objective.index];
  if (interval.includes(null)) return [`No interval from ${formatCount(point.episodes, "episode")}`];
  const lines = [`95% interval of the mean: ${formatInterval(interval, range)}`];
  if (!point.quantiles) return lines;
  const [minimum, low, high, maximum] = [0, 0.05, 0.95, 1].map((level) => getQuantile(point, objective, level));
  if (!computeRange([minimum, maximum]).hasVariation) return ["The same in every episode"];
  const worst = formatValue(objective.sign > 0 ? minimum : maximum, range);
  return [...lines, `90% of episodes: ${formatInterval([low, high], range)}`, `Worst episode: ${worst}`];
}

function createTotalCard(point, objective, baselines, { ranges, limits }) {
  const range = ranges[objective.index];
  const limit = limits.find((other) => other.objective === objective);
  const valueText = formatValue(point.values[objective.index], range);
  return createElement("article", "card total",
    createElement("h3", "", createElement("span", "name", objective.name), createElement("span", "muted", describeDirection(objective))),
    createElement("p", "headline", createElement("strong", "value", valueText), objective.unit && ` ${objective.unit}`),
    ...describeUncertainty(point, objective, range).map((line) => createElement("p", "muted", line)),
    limit && createElement("p", `margin ${getLimitStatus(point, limit)}`, `Limit of ${describeLimit(limit)}: ${describeMargin(point, limit, ranges)}.`),
    (point.quantiles || baselines.length > 0) && createDistribution(point, objective, baselines, limit, range));
}

function describeEpisodes({ length, earlyTerminationRate }) {
  const parts = [
    length !== null && `${formatNumber(length, 4)} ${length === 1 ? "step" : "steps"} per episode`,
    earlyTerminationRate !== null && `${formatPercentage(earlyTerminationRate)} terminate early`,
  ];
  return parts.filter(Boolean);
}

function showTotals(point, baselines, request) {
  const facts = [
    `${runs.length > 1 ? `${point.run.name}, point` : "Point"} ${point.number} of ${point.run.points.length}`,
    `measured on ${formatCount(point.episodes, "episode")}`,
    ...describeEpisodes(point),
  ];
  query("#episode-facts").textContent = facts.join(" · ");
  query("#distribution-key").hidden = !point.quantiles;
  query("#totals").replaceChildren(...objectives.map((objective) => createTotalCard(point, objective, baselines, request)));
}
