// The report's data, with indices and back references. See content.py and points.py for its fields.
"use strict";

const report = JSON.parse(query("#data").textContent);
const objectives = report.objectives.map((objective, index) => ({ ...objective, index }));
const runs = report.runs.map((run, index) => ({ ...run, index }));
for (const run of runs) run.points = run.points.map((point, index) => ({ ...point, run, number: index + 1 }));
const points = runs.flatMap((run) => run.points);
points.forEach((point, id) => (point.id = id));

const describeDirection = ({ sign }) => `${sign > 0 ? "higher" : "lower"} is better`;
const describeBound = ({ sign }) => (sign > 0 ? "at least" : "at most");

function describeValues(values, ranges) {
  return objectives.map((objective) =>
    `${objective.name} ${appendUnit(formatValue(values[objective.index], ranges[objective.index]), objective)}`).join(", ");
}

function describeLimit({ objective, value, probability }) {
  const scope = probability === null ? "on average" : `in ${formatPercentage(probability)} of episodes`;
  return `${describeBound(objective)} ${appendUnit(formatNumber(value, 15), objective)} ${scope}`;
}
