"use strict";
// The page that checks suspects: it posts each answer, shows the next question, and undoes this tab's answers.
const READING_MS = 300; // a question takes no answer sooner than this, so a double tap cannot answer an unseen one
const given = JSON.parse(sessionStorage.getItem("answers") ?? "[]");
let readyAt = 0;

async function show(query) {
  const address = `check?${new URLSearchParams(query)}`;
  document.querySelector("main").replaceWith((await parsed(await ask(address))).querySelector("main"));
  history.replaceState(null, "", new URL(address, here()));
}

function offerUndo() {
  sessionStorage.setItem("answers", JSON.stringify(given));
  document.getElementById("undo")?.toggleAttribute("hidden", !given.length);
}

async function send(answer) {
  if (Date.now() < readyAt) return;
  readyAt = Infinity;
  let problem = answer.same ? "The answer was not saved." : "The answer was not undone.";
  try {
    const { outcome } = await postJson("api/check", JSON.stringify(answer));
    const earlier = given.findIndex(({ left, right }) => left === answer.left && right === answer.right);
    if (earlier >= 0) given.splice(earlier, 1);
    if (answer.same) given.push(answer);
    problem = "That was saved, but the next question could not be shown.";
    await show(outcome && answer.same ? { after: answer.left } : { record: answer.left, again: outcome ? "" : "1" });
    tell("");
  } catch (error) {
    tell(`${problem} ${error.message}`);
  }
  offerUndo();
  readyAt = Date.now() + READING_MS;
}

document.addEventListener("click", ({ target, detail: clicks }) => {
  const button = target.closest("main button");
  if (!button || clicks > 1) return;
  send(button.id === "undo" ? { ...given.at(-1), same: "" } : JSON.parse(button.dataset.answer));
});

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input")) return;
  if (event.repeat && event.key === "Enter") event.preventDefault();
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  [...document.querySelectorAll("main button:not([hidden])")].find(({ dataset }) => dataset.key === event.key.toLowerCase())?.click();
});

offerUndo();
