// The messages about the limits: why nothing is selected, what was skipped, and mixtures.
"use strict";

function describeInfeasibility({ candidates, limits }) {
  const lines = limits.map((limit) => {
    // Seven digits and no grouping, so that the number is accepted when it is typed as the limit.
    const format = (value) => appendUnit(formatWith(value, { maximumSignificantDigits: 7, useGrouping: false }), limit.objective);
    const best = findBestLimitedValue(candidates, limit);
    const constrainedBest = findBestLimitedValue(filterFeasible(candidates, limits.filter((other) => other !== limit)), limit);
    const suffix = [null, best].includes(constrainedBest) ? "" : `, or ${format(constrainedBest)} within the other limits`;
    return `The best attainable ${limit.objective.name} is ${format(best)}${suffix}.`;
  });
  return ["No point is within these limits.", ...lines].join(" ");
}

// The distance from `point` to `limit`, and why that may be noise.
function describeMargin(point, limit, ranges) {
  const { objective, probability } = limit;
  const slack = computeSlack(getLimitedValue(point, limit), limit);
  const distance = appendUnit(formatDifference(Math.abs(slack), ranges[objective.index]), objective);
  const status = getLimitStatus(point, limit);
  if (status === "violated") return `outside the limit by ${distance}`;
  const margin = slack > RELATIVE_TOLERANCE * Math.abs(limit.value) ? `within the limit by ${distance}` : "exactly at the limit";
  if (status === "satisfied") return margin;
  if (probability !== null || point.intervals[objective.index].includes(null)) {
    return `${margin}, but was measured on only ${formatCount(point.episodes, "episode")}`;
  }
  return `${margin}, but its 95% interval crosses the limit`;
}

function describeUnsatisfiedLimits(point, { limits, ranges }) {
  return limits
    .filter((limit) => getLimitStatus(point, limit) !== "satisfied")
    .map((limit) => `${limit.objective.name} is ${describeMargin(point, limit, ranges)}`)
    .join("; ");
}

function showNotices(selected, mixture, request, onSelect) {
  const { candidates, limits, ranges } = request;
  const notices = [];
  const addNotice = (...children) => notices.push(createElement("p", "notice", ...children));
  if (request.hasInvalidLimit) {
    addNotice("A limit is not a valid number. Correct it to select a point.");
  } else if (!selected) {
    addNotice(describeInfeasibility(request));
  } else if (getPointStatus(selected, limits) !== "satisfied") {
    addNotice(`At the selected point, ${describeUnsatisfiedLimits(selected, request)}.`);
  } else {
    const best = selectBest(filterFeasible(candidates, limits), request);
    if (getPointStatus(best, limits) === "marginal") {
      addNotice(
        `Point ${best.number} fits your priorities better: ${describeValues(best.values, ranges)}. `,
        `Its ${describeUnsatisfiedLimits(best, request)}. `,
        createButton("Select it", () => onSelect(best)),
      );
    }
  }
  if (mixture) {
    addNotice(
      `A mixture of two points, one drawn for each episode, reaches about ${describeValues(mixture.values, ranges)} on average. `,
      createButton("Show its code", () => query("#mixture-code").focus()),
    );
  }
  query("#notices").replaceChildren(...notices);
  query("#announcement").textContent = selected ? `Selected point ${selected.number}: ${describeValues(selected.values, ranges)}` : "";
}
