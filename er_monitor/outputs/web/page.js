"use strict";

// Draw the charts that are new, or whose figure has changed.
function draw(root) {
  return Promise.all([...root.querySelectorAll(".chart")].filter((chart) => !chart.dataset.drawn).map((chart) => {
    const { data, layout } = JSON.parse(chart.dataset.figure);
    chart.dataset.drawn = "yes";
    return Plotly.react(chart, data, layout, { displayModeBar: false, responsive: true });
  }));
}

// Show a message in the banner at the top of the page. An empty message hides the banner.
function tell(message) {
  Object.assign(document.getElementById("notice"), { textContent: message, hidden: !message });
}

// Paper is narrower than most screens, and printing does not wait for a chart to resize itself.
matchMedia("print").addEventListener("change", () => {
  document.querySelectorAll(".chart").forEach((chart) => Plotly.relayout(chart, { autosize: true }));
});

// A closed <details> is not printed, and not every browser lets a style sheet open it.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  closed.forEach((each) => (each.open = true));
  addEventListener("afterprint", () => closed.forEach((each) => (each.open = false)), { once: true });
});

// After a failed search, put its text back in the box so that it can be corrected.
const searched = new URLSearchParams(location.search).get("record");
if (searched && document.querySelector(".verdict.refused")) document.querySelector("[role=search] input").value = searched;

draw(document);
