"use strict";
// The page of one cluster: it awaits the explanation, acknowledges and undoes, and downloads repairs.
const POST_MS = 15000;
const here = location.origin + location.pathname + location.search; // with no password, which fetch refuses
let loading;

// The answer, or an error that says why there is none.
async function ask(address, options) {
  const response = await fetch(new URL(address, here), { cache: "no-store", ...options }).catch(() => {
    throw new Error("The monitor is not answering.");
  });
  if (response.ok) return response;
  const isJson = response.headers.get("Content-Type") === "application/json";
  const why = isJson ? (await response.json()).error : (await parsed(response)).querySelector(".refused")?.textContent;
  throw new Error(why ? why[0].toUpperCase() + why.slice(1) : `The answer was ${response.status}.`);
}

const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

// Asked for HTML, the server answers at once, if only to say that it is at work. Asked for anything, it waits.
async function load(accept) {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  try {
    const fresh = (await parsed(await ask(here, { headers: { Accept: accept }, signal }))).querySelector("main");
    const wasConfirming = document.querySelector(".acknowledge")?.open;
    document.querySelectorAll(".chart").forEach(Plotly.purge);
    document.querySelector("main").replaceWith(fresh);
    if (wasConfirming) fresh.querySelector(".acknowledge")?.setAttribute("open", "");
    draw(document);
    if (fresh.ariaBusy) load("*/*");
  } catch (error) {
    if (signal.aborted) return;
    document.querySelector("progress")?.remove();
    tell(`This page could not be brought up to date. ${error.message}`);
  }
}

async function post(button) {
  const { route, body } = button.dataset;
  const undoing = route.endsWith("unacknowledge");
  button.disabled = true;
  try {
    const headers = { "Content-Type": "application/json" };
    await ask(route, { method: "POST", headers, body, signal: AbortSignal.timeout(POST_MS) });
    tell(undoing ? "The acknowledgement is undone." : "Acknowledged.");
    await load("text/html");
    document.querySelector("#alert summary, #alert button")?.focus({ preventScroll: true });
  } catch (error) {
    tell(`${undoing ? "The undo" : "The acknowledgement"} was not confirmed. ${error.message}`);
    button.disabled = false;
  }
}

// A refusal must be read on the page, and not saved as if it were the repair.
async function download(link) {
  try {
    const response = await ask(link.getAttribute("href"));
    const name = response.headers.get("Content-Disposition").split("filename=")[1];
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(await response.blob()), download: name }).click();
    tell("");
  } catch (error) {
    tell(`Nothing was downloaded. ${error.message}`);
  }
}

document.addEventListener("click", (event) => {
  const { target, detail: clicks } = event;
  const isDownload = target.matches("a[href^='api/repair']");
  if (isDownload) event.preventDefault();
  if (clicks > 1) return; // the second click of a double one could land on Undo
  if (isDownload) download(target);
  else if (target.dataset.route) post(target);
});

addEventListener("pageshow", () => document.querySelector("main").ariaBusy && load("*/*"));
addEventListener("pagehide", () => loading?.abort());
