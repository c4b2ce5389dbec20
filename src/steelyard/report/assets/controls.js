// Reads the run selector, the sliders and the limit fields as a request; see selection.js.
"use strict";

function readRuns() {
  const value = query("#run-selector").value;
  return value === "all" ? runs.filter((run) => run.points.length) : [runs[Number(value)]];
}

function readPriorities() {
  const values = queryAll(".control [type=range]").map((slider) => slider.valueAsNumber);
  return values.map((value) => (sum(values) ? value / sum(values) : 1 / values.length));
}

// Also shows each field's error, and disables its probability if `hasQuantiles` is false.
function readLimits(hasQuantiles) {
  return queryAll(".control").flatMap((control, index) => {
    const [field, probabilitySelector] = [query("[type=text]", control), query("select", control)];
    const { value, error } = parseNumber(field.value);
    field.ariaInvalid = String(Boolean(error));
    query(".error", control).textContent = error ?? "";
    probabilitySelector.disabled = !hasQuantiles;
    if (!hasQuantiles) probabilitySelector.value = "";
    const probability = Number(probabilitySelector.value) || null;
    return value === undefined ? [] : [{ objective: objectives[index], value, probability }];
  });
}

function readRequest() {
  const candidates = readRuns().flatMap((run) => run.points);
  return {
    candidates,
    ranges: computeRanges(candidates),
    priorities: readPriorities(),
    limits: readLimits(candidates.every((point) => point.quantiles)),
    hasInvalidLimit: Boolean(query(".control [aria-invalid=true]")),
  };
}

function resetControls() {
  for (const input of queryAll(".control input")) input.value = input.defaultValue;
  for (const selector of queryAll(".control select")) selector.selectedIndex = 0;
}

function showPointOptions(selected, { candidates, ranges }) {
  const options = candidates.map((point) => {
    const prefix = candidates[0].run === candidates.at(-1).run ? "" : `${point.run.name}, `;
    return new Option(`${prefix}${point.number}: ${describeValues(point.values, ranges)}`, point.id);
  });
  query("#point-selector").replaceChildren(...options);
  query("#point-selector").value = selected?.id ?? "";
}
