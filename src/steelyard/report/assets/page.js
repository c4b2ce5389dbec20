// Connects the controls, the selection and the views.
"use strict";

const ARROW_KEY_OFFSETS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };
const darkThemeQuery = matchMedia("(prefers-color-scheme: dark)");

function initializeTradeOff() {
  const drawFront = createFrontView(select);
  // The point that the user chose directly. It overrides the sliders until a control changes.
  let chosenPoint = null;

  function render() {
    const request = readRequest();
    if (!request.candidates.includes(chosenPoint)) chosenPoint = null;
    const selected = request.hasInvalidLimit ? null : chosenPoint ?? selectPoint(request);
    const mixture = request.hasInvalidLimit ? null : findMixture(request);
    const activeRun = (selected ?? request.candidates[0]).run;
    const layers = buildLayers(selected, activeRun, request);
    const visibleLayers = layers.filter(({ baseline }) => !baseline || isBaselineVisible(baseline, request.ranges));

    for (const element of queryAll(".measure")) element.textContent = activeRun.measure;
    showPointOptions(selected, request);
    showLegend(layers, request.ranges, render);
    showNotices(selected, mixture, request, selectAndFocus);
    showCode(selected, mixture, request);
    query("#selection").hidden = !selected;
    if (selected) {
      showTotals(selected, visibleLayers.flatMap((layer) => layer.baseline ?? []), request);
      showComparisons(selected, request, selectAndFocus);
    }
    drawFront(visibleLayers, request);
  }

  function select(point) {
    chosenPoint = point;
    render();
  }

  // For buttons that rendering removes, which would lose the keyboard focus.
  function selectAndFocus(point) {
    select(point);
    query("#selection").focus({ preventScroll: true });
  }

  query("#controls").addEventListener("input", () => select(null));
  query("#point-selector").addEventListener("input", ({ target }) => select(points[target.value]));
  query("#reset").addEventListener("click", () => {
    resetControls();
    select(null);
  });
  query("#front").addEventListener("keydown", (event) => {
    const offset = ARROW_KEY_OFFSETS[event.key];
    if (!offset || event.altKey || event.metaKey) return;
    event.preventDefault();
    const { options, selectedIndex } = query("#point-selector");
    if (options[selectedIndex + offset]) select(points[options[selectedIndex + offset].value]);
  });
  darkThemeQuery.addEventListener("change", render);
  // After Back, browsers may restore the controls' values without an input event.
  addEventListener("pageshow", render);
  render();
}

if (points.length) initializeTradeOff();
queryAll(".code").forEach(addCopyButton);
query("#training-curves")?.addEventListener("toggle", drawVisibleCurves);
darkThemeQuery.addEventListener("change", drawVisibleCurves);
drawVisibleCurves();
