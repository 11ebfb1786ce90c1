"use strict";
const REFRESH_MS = 3000;

function draw(root) {
  return Promise.all([...root.querySelectorAll(".chart")].map((element) => {
    const { data, layout } = JSON.parse(element.dataset.figure);
    return Plotly.newPlot(element, data, layout, { displayModeBar: false, responsive: true });
  }));
}

function tell(message) {
  Object.assign(document.getElementById("notice"), { textContent: message, hidden: !message });
}

async function refresh(shown) {
  try {
    const response = document.hidden ? null : await fetch(location.origin + location.pathname);
    if (response && !response.ok) throw new Error(response.statusText);
    const html = response ? await response.text() : shown;
    if (html !== shown && getSelection().isCollapsed) {
      const main = document.querySelector("main");
      main.querySelectorAll(".chart").forEach(Plotly.purge);
      main.replaceChildren(...new DOMParser().parseFromString(html, "text/html").querySelector("main").childNodes);
      await draw(main);
      shown = html;
    }
    tell("");
  } catch {
    tell("The monitor is not answering. These figures are the last that it gave.");
  }
  setTimeout(refresh, REFRESH_MS, shown);
}

document.querySelector("[data-acknowledge]")?.addEventListener("click", async ({ target }) => {
  const response = await fetch(new URL("api/acknowledge", location.origin + location.pathname), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: target.dataset.acknowledge, // the record, with the size and EC that this page shows
  });
  if (response.ok) location.reload();
  else tell((await response.json()).error);
});

// Paper is narrower than most screens, and printing does not wait for a chart to resize itself.
matchMedia("print").addEventListener("change", () => {
  document.querySelectorAll(".chart").forEach((chart) => Plotly.relayout(chart, { autosize: true }));
});

draw(document).then(() => {
  if (document.querySelector("main[data-refresh]")) setTimeout(refresh, REFRESH_MS, "");
});
