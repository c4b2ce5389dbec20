// Selects a point or a mixture of the front. Pure functions, with no DOM access.
//
// A request is { candidates, ranges, priorities, limits }. A limit is { objective, value, probability },
// where a null probability bounds the mean. Values have the user's sign; see `objective.sign`.
"use strict";

const WEIGHTED_SUM_FRACTION = 0.05;
const MIN_MIXTURE_GAIN = 0.05; // As a fraction of the front's range.

const sum = (values) => values.reduce((total, value) => total + value, 0);

function maxBy(items, computeScore) {
  return items.reduce((best, item) => (best === null || computeScore(item) > computeScore(best) ? item : best), null);
}

// Ignores unknown (null) values. `normalize` maps the range to [0, 1], and a constant to 0.5.
function computeRange(values) {
  const known = values.filter(Number.isFinite);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const magnitude = Math.max(Math.abs(low), Math.abs(high));
  const hasVariation = high - low > RELATIVE_TOLERANCE * magnitude;
  const span = hasVariation ? high - low : magnitude || 1;
  return { low, high, span, hasVariation, normalize: (value) => (value - low) / span + (hasVariation ? 0 : 0.5) };
}

function computeRanges(points) {
  return objectives.map(({ index }) => computeRange(points.map((point) => point.values[index])));
}

// 0 at the worse end of the objective's range, and 1 at the better end.
function normalizeValue(value, { index, sign }, ranges) {
  return 0.5 + sign * (ranges[index].normalize(value) - 0.5);
}

function getQuantile(point, { index }, level) {
  return point.quantiles[index][report.quantileLevels.findIndex((other) => Math.abs(other - level) < 1e-9)];
}

// The statistic that `limit` bounds: the mean, or the quantile on the worse side.
function getLimitedValue(point, { objective, probability }) {
  if (probability === null) return point.values[objective.index];
  return getQuantile(point, objective, objective.sign > 0 ? 1 - probability : probability);
}

// Positive where `value` is within the limit.
const computeSlack = (value, limit) => limit.objective.sign * (value - limit.value);
const isWithinLimit = (value, limit) => computeSlack(value, limit) >= -RELATIVE_TOLERANCE * Math.abs(limit.value);

// The fewest episodes that, all within a limit, support `probability` with 95% confidence.
const getMinEpisodeCount = (probability) => Math.ceil(Math.log(0.05) / Math.log(probability));

// "violated", "satisfied", or "marginal" if the estimate is within the limit but noise could explain that.
function getLimitStatus(point, limit) {
  if (!isWithinLimit(getLimitedValue(point, limit), limit)) return "violated";
  const isCertain = limit.probability === null
    ? point.intervals[limit.objective.index].every((end) => end !== null && isWithinLimit(end, limit))
    : point.episodes >= getMinEpisodeCount(limit.probability);
  return isCertain ? "satisfied" : "marginal";
}

function getPointStatus(point, limits) {
  const statuses = limits.map((limit) => getLimitStatus(point, limit));
  return ["violated", "marginal"].find((status) => statuses.includes(status)) ?? "satisfied";
}

const filterFeasible = (points, limits) => points.filter((point) => getPointStatus(point, limits) !== "violated");

// Augmented Chebyshev scalarization, which unlike a weighted sum reaches concave parts of a front.
function computeScore(point, { ranges, priorities }) {
  const shortfalls = objectives.map((objective) =>
    (priorities[objective.index] + RELATIVE_TOLERANCE) * (1 - normalizeValue(point.values[objective.index], objective, ranges)));
  const varyingShortfalls = shortfalls.filter((_, index) => ranges[index].hasVariation);
  return -Math.max(0, ...varyingShortfalls) - WEIGHTED_SUM_FRACTION * sum(varyingShortfalls);
}

const selectBest = (points, request) => maxBy(points, (point) => computeScore(point, request));

// Prefers a point that satisfies the limits beyond noise. Null if every candidate violates one.
function selectPoint(request) {
  const feasible = filterFeasible(request.candidates, request.limits);
  const satisfying = feasible.filter((point) => getPointStatus(point, request.limits) === "satisfied");
  return selectBest(satisfying.length ? satisfying : feasible, request);
}

// The best value that any of `points` attains of the statistic that `limit` bounds; null if there are none.
function findBestLimitedValue(points, limit) {
  return maxBy(points.map((point) => getLimitedValue(point, limit)), (value) => computeSlack(value, limit));
}

// The largest probability of `first`, against `second`, for which the mean satisfies `limits`; or null.
function findMaxMixingProbability(first, second, limits) {
  let [low, high] = [0, 1];
  for (const limit of limits) {
    const [firstSlack, secondSlack] = [first, second].map((point) => computeSlack(getLimitedValue(point, limit), limit));
    if (firstSlack >= 0 && secondSlack >= 0) continue;
    // Quantiles do not average, so both components must satisfy a limit that has a probability.
    if (limit.probability !== null || (firstSlack < 0 && secondSlack < 0)) return null;
    const crossing = secondSlack / (secondSlack - firstSlack);
    if (firstSlack < 0) high = Math.min(high, crossing);
    else low = Math.max(low, crossing);
  }
  return low <= high ? high : null;
}

// The best mixture of two points of one run, if it is clearly better than every feasible point.
// Its goal omits the limited objectives, since the purpose of a mixture is to use their slack.
function findMixture({ candidates, ranges, priorities, limits }) {
  if (!limits.length) return null;
  const unlimited = priorities.map((priority, index) => (limits.some(({ objective }) => objective.index === index) ? 0 : priority));
  const goal = sum(unlimited) ? unlimited.map((priority) => priority / sum(unlimited)) : priorities;
  const computeUtility = ({ values }) =>
    sum(objectives.map((objective) => goal[objective.index] * normalizeValue(values[objective.index], objective, ranges)));

  const mixtures = candidates.flatMap((first) => candidates.flatMap((second) => {
    const probability = first.run === second.run ? findMaxMixingProbability(first, second, limits) : null;
    if (!probability || probability === 1) return [];
    const values = first.values.map((value, index) => probability * value + (1 - probability) * second.values[index]);
    return [{ run: first.run, values }];
  }));
  const [mixture, point] = [mixtures, filterFeasible(candidates, limits)].map((items) => maxBy(items, computeUtility));
  if (!mixture || (point && computeUtility(mixture) < computeUtility(point) + MIN_MIXTURE_GAIN)) return null;
  const prices = goal.map((priority, index) => priority / ranges[index].span);
  return { ...mixture, goal: prices.map((price) => price / sum(prices)) };
}
