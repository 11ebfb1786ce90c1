"use strict";
// Keeps a live page up to date, and turns it grey when it is not.
const REFRESH_MS = 3000;
const STALE_MS = 10000;
const READER_STATE = new Set(["open", "disabled"]); // attributes that the reader's actions set, and a refresh must keep

let dataTime; // by this browser's clock, which may differ from the server's
let freshTitle; // the tab's title while the data is fresh
let answeredAt;
let actionMessage = ""; // the outcome of the reader's last click
let requestPending = false;

function recordResponse(page) {
  dataTime = Date.now() - 1000 * page.querySelector("main").dataset.age;
  freshTitle = page.title;
  answeredAt = Date.now();
}

function markIfStale() {
  const seconds = Math.round((Date.now() - dataTime) / 1000);
  const stale = Date.now() - dataTime > STALE_MS;
  const age = seconds < 120 ? `${seconds} seconds` : `${Math.round(seconds / 60)} minutes`;
  const problem = Date.now() - answeredAt > 2 * REFRESH_MS ? "is not answering" : "answers, but is taking no events";
  document.body.classList.toggle("stale", stale);
  document.title = stale ? "Stale: state unknown \u00b7 er-monitor" : freshTitle;
  tell(stale ? `Stale: the monitor ${problem}. What you see is ${age} old, and the state now is unknown.` : actionMessage);
}

// The key by which a node is matched with its new version. A text node is keyed by the element before it, so that
// inserting an element moves no other node: a move would clear the reader's selection.
function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName + (node.previousElementSibling ? keyOf(node.previousElementSibling) : "");
  return node.nodeName + (node.dataset.key ?? node.querySelector(":scope > h2")?.textContent ?? node.classList[0] ?? "");
}

// Update `old` to match `fresh`, changing only what differs, so that scrolling, focus, typed text and selections survive.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches("form")) return;
  if (old.matches(".chart") && fresh.matches(".chart")) {
    if (old.dataset.figure !== fresh.dataset.figure) Object.assign(old.dataset, { figure: fresh.dataset.figure, drawn: "" });
    return;
  }
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name) && !READER_STATE.has(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const unmatched = new Map();
  for (const child of old.childNodes) unmatched.set(keyOf(child), [...(unmatched.get(keyOf(child)) ?? []), child]);
  const pairs = [...fresh.childNodes].map((child) => [unmatched.get(keyOf(child))?.shift(), child]);
  for (const gone of [...unmatched.values()].flat()) {
    gone.querySelectorAll?.(".chart").forEach(Plotly.purge);
    gone.remove();
  }
  pairs.forEach(([kept, child], place) => {
    if (old.childNodes[place] !== (kept ?? child)) old.insertBefore(kept ?? child, old.childNodes[place] ?? null);
    if (kept) patch(kept, child);
  });
}

async function refresh() {
  if (requestPending) return;
  requestPending = true;
  try {
    const address = location.origin + location.pathname + location.search;
    const response = await fetch(address, { cache: "no-store", signal: AbortSignal.timeout(STALE_MS) });
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const focused = document.activeElement;
    recordResponse(page);
    patch(document.querySelector("main"), page.querySelector("main"));
    if (focused !== document.activeElement) focused?.focus({ preventScroll: true }); // its row has moved
    if (!document.hidden) draw(document);
  } catch {
    // The data grows old, and `markIfStale` shows that.
  }
  requestPending = false;
  markIfStale();
}

async function acknowledge(button) {
  const undoing = "undo" in button.dataset;
  button.disabled = true;
  try {
    const response = await fetch(new URL(undoing ? "api/unacknowledge" : "api/acknowledge", location.origin + location.pathname), {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ alert: button.dataset.acknowledge }),
      signal: AbortSignal.timeout(STALE_MS),
    });
    const refusal = response.ok ? "" : (await response.json()).error;
    actionMessage = refusal ? `Nothing was changed: ${refusal}` : "";
  } catch {
    actionMessage = "The monitor did not answer, so the change is not confirmed.";
  }
  await refresh();
  button.disabled = false;
  markIfStale();
}

document.addEventListener("click", ({ target, detail: clicks }) => {
  if (target.dataset.acknowledge && clicks <= 1) acknowledge(target); // a second click could land on Undo
});

recordResponse(document);
markIfStale();
setInterval(refresh, REFRESH_MS);
// A browser slows the timers of a hidden tab. There, only an attempt to refresh shows whether the monitor is well.
setInterval(() => document.hidden || markIfStale(), 1000);
document.addEventListener("visibilitychange", refresh);
