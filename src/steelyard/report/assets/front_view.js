// Creates the trade-off charts, and turns clicks on them into selections.
"use strict";

const MAX_CLICK_DISTANCE = 5; // In pixels. A longer movement rotates the 3-D view.

function getChartBuilders() {
  const makeScatterBuilder = (indices) => (...parameters) => buildScatterChart(indices.map((index) => objectives[index]), ...parameters);
  if (objectives.length === 2) return [makeScatterBuilder([0, 1])];
  if (objectives.length !== 3) return [buildParallelChart];
  const projections = [[0, 1], [0, 2], [1, 2]].map(makeScatterBuilder);
  // Remote desktops often lack WebGL, and the projections show the same data.
  const hasWebgl = document.createElement("canvas").getContext("webgl");
  return hasWebgl ? [...projections, buildScatter3dChart] : projections;
}

const getEventPoint = (event) => points[event.points[0].customdata];

// Plotly's 3-D click event repeats on every redraw and also fires when a rotation starts.
function listenFor3dClicks(element, onClick) {
  let [hoveredPoint, pressEvent] = [null, null];
  for (const name of ["plotly_hover", "plotly_click"]) element.on(name, (event) => (hoveredPoint = getEventPoint(event)));
  element.on("plotly_unhover", () => (hoveredPoint = null));
  element.addEventListener("pointerdown", (event) => (pressEvent = event));
  element.addEventListener("pointerup", ({ x, y }) => {
    if (pressEvent && Math.hypot(x - pressEvent.x, y - pressEvent.y) <= MAX_CLICK_DISTANCE) onClick(hoveredPoint);
  });
}

// Returns a function of (layers, request) that redraws the charts.
function createFrontView(onSelect) {
  const charts = getChartBuilders().map((build) => ({ build, element: query("#front").appendChild(createElement("div")) }));
  const handleClick = (point) => point && onSelect(point);

  function draw(layers, request) {
    for (const { build, element } of charts) {
      const isFirstDraw = !element.on;
      drawChart(element, build(layers, request));
      if (!isFirstDraw) continue;
      element.ariaHidden = "true";
      if (build === buildScatter3dChart) listenFor3dClicks(element, handleClick);
      else element.on("plotly_click", (event) => handleClick(getEventPoint(event)));
    }
  }

  // A dragged slider fires faster than the charts can be drawn.
  let animationFrameId;
  return (layers, request) => {
    cancelAnimationFrame(animationFrameId);
    animationFrameId = requestAnimationFrame(() => draw(layers, request));
  };
}
