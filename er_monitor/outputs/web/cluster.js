"use strict";
// The page of one cluster: it awaits the explanation, acknowledges and undoes, and downloads repairs.
let loading;

// Asked for HTML, the server answers at once, if only to say that it is at work. Asked for anything, it waits.
async function load(accept) {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  try {
    const fresh = (await parsed(await ask(here(), { headers: { Accept: accept }, signal }))).querySelector("main");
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
    const { journalled } = await postJson(route, body);
    const lasting = journalled ? "" : " The monitor has no --state, so a restart forgets this.";
    tell(undoing ? "The acknowledgement is undone." : `Acknowledged.${lasting}`);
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
    const command = link.closest(".way").querySelector("pre");
    command.textContent = command.textContent.replace(/repair-\w+\.\w+/, name);
    const warning = response.headers.get("Repair-Warning");
    tell(warning ? `${warning} The page is being worked out afresh: download its repair instead.` : "");
    if (warning) load("text/html");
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
