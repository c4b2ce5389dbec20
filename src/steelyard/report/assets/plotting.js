// The Plotly settings that all charts share, in the colors of the current theme.
"use strict";

const PLOTLY_CONFIG = { responsive: true, displayModeBar: false, scrollZoom: false };

const getColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly interprets labels as markup and as templates.
function escapeLabel(text, maxLength = 48) {
  const characters = [...text];
  const truncated = characters.length > maxLength ? `${characters.slice(0, maxLength - 1).join("")}…` : text;
  return truncated.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
}

// `title` is markup.
function makeAxis(title, overrides) {
  return {
    title: { text: title, standoff: 8, font: { size: 13 } },
    automargin: true, fixedrange: true, zeroline: false, nticks: 7, tickformat: ",.7~g",
    gridcolor: getColor("grid"), tickfont: { color: getColor("muted") },
    ...overrides,
  };
}

function drawChart(element, { data, layout }) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 13, color: getColor("text") };
  return Plotly.react(element, data, {
    font, hoverlabel: { font, align: "left", bgcolor: getColor("surface"), bordercolor: getColor("muted") },
    paper_bgcolor: getColor("surface"), plot_bgcolor: getColor("surface"),
    margin: { l: 56, r: 12, t: 12, b: 48 },
    showlegend: false, hovermode: "closest", dragmode: false, uirevision: "kept",
    ...layout,
  }, PLOTLY_CONFIG);
}
