"use strict";
// Requests that the cluster, member and check pages make, and their warning that the monitor has stopped.
const POST_MS = 15000;
const HEARTBEAT_MS = 3000;
const here = () => location.origin + location.pathname + location.search; // with no password, which fetch refuses

const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

// Return the response, or throw an error that says why there is none.
async function ask(address, options) {
  const response = await fetch(new URL(address, here()), { cache: "no-store", ...options }).catch(() => {
    throw new Error("The monitor is not answering.");
  });
  if (response.ok) return response;
  const isJson = response.headers.get("Content-Type") === "application/json";
  const why = isJson ? (await response.json()).error : (await parsed(response)).querySelector(".refused")?.textContent;
  throw new Error(why ? why[0].toUpperCase() + why.slice(1) : `The answer was ${response.status}.`);
}

// Post JSON text, and return the parsed reply.
async function postJson(route, body) {
  const headers = { "Content-Type": "application/json" };
  return (await ask(route, { method: "POST", headers, body, signal: AbortSignal.timeout(POST_MS) })).json();
}

// These pages do not refresh themselves, so they turn grey when the monitor has twice failed to answer.
let failures = 0;
setInterval(async () => {
  const ready = await ask("readyz", { signal: AbortSignal.timeout(HEARTBEAT_MS) }).catch(() => false);
  const wasStopped = failures > 1;
  failures = ready ? 0 : failures + 1;
  document.body.classList.toggle("stale", failures > 1);
  if (failures > 1) tell("Stale: the monitor is not answering. What you see may be out of date, and the state now is unknown.");
  else if (wasStopped) tell("The monitor is answering again. Reload this page to see the state now.");
}, HEARTBEAT_MS);
