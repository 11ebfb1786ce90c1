"use strict";
const KEYS = { y: "yes", n: "no", u: "unsure", "?": "unsure" };
const NEAR_MISSES_TRIED = 200;
const $ = (id) => document.getElementById(id);
const answerButtons = document.querySelectorAll("[data-answer]");

let questions = [];
let at = 0; // the question shown; one past the last is the result
let seeking = ""; // an answer leads on to the next question that has this one
let done = []; // what undo takes back: {at, was}
let unsaved = []; // answers on their way to the file, oldest first
let loaded = false;

// Marking differences

const folded = (text) => text.toLowerCase();
const wordsOf = (text) => text.match(/[\p{L}\p{N}\p{M}]+|[^]/gu) ?? [];

// How many letters two words share at their start, and then at their end. None, unless that is most of both.
function sharedEnds(one, other) {
  const most = Math.min(one.length, other.length);
  let [start, end] = [0, 0];
  while (start < most && folded(one[start]) === folded(other[start])) start++;
  while (start + end < most && folded(one.at(-1 - end)) === folded(other.at(-1 - end))) end++;
  return 2 * (start + end) > Math.max(one.length, other.length) ? [start, end] : [0, 0];
}

// A value, with the words marked that the other lacks. Of a near miss, only the letters that differ are marked.
// Words may come in any order, but in two values of one shape, such as dates, a number must keep its place.
function marked(value, other) {
  if (!other) return value ? [value] : [];
  const [words, others] = [wordsOf(value), wordsOf(other).map(folded)];
  const [own, theirs] = [new Set(words.map(folded)), new Set(others)];
  const spare = [...theirs].filter((word) => !own.has(word)).slice(0, NEAR_MISSES_TRIED).map((word) => [...word]);
  return words.flatMap((word, place) => {
    const placed = words.length === others.length && /^\d+$/.test(word);
    if (!word.trim() || (placed ? word === others[place] : theirs.has(folded(word)))) return [word];
    const letters = [...word];
    const ends = spare.map((each) => sharedEnds(letters, each));
    const [start, end] = ends.reduce((best, each) => (each[0] + each[1] > best[0] + best[1] ? each : best), [0, 0]);
    const part = (from, to) => letters.slice(from, to).join("");
    const middle = part(start, letters.length - end);
    return middle ? [part(0, start), element("mark", middle), part(letters.length - end)] : [word];
  });
}

// Showing

function element(tag, ...children) {
  const made = document.createElement(tag);
  for (const child of children.flat()) made.append(child);
  return made;
}

function fieldRow([name, left, right]) {
  const heading = Object.assign(element("th", name), { scope: "row" });
  const row = element("tr", heading, element("td", marked(left, right)), element("td", marked(right, left)));
  row.classList.toggle("agree", left !== "" && folded(left) === folded(right));
  return row;
}

const countOf = (answer) => questions.filter((question) => question.answer === answer).length;

function show() {
  const question = questions[at];
  const answered = questions.length - countOf("");
  $("count").textContent = `${answered} of ${questions.length} answered`;
  Object.assign($("progress"), { max: questions.length || 1, value: answered });
  $("question").hidden = !question;
  $("end").hidden = !!question;
  $("undo").disabled = !done.length;
  for (const button of answerButtons) {
    button.hidden = !question;
    button.setAttribute("aria-pressed", button.dataset.answer === question?.answer);
  }
  $("main").scrollTop = 0;
  if (!question) return showEnd();
  $("place").textContent = `Question ${at + 1}`;
  $("previous").disabled = at === 0;
  $("next").disabled = at === lastPlace();
  $("left").textContent = question.left;
  $("right").textContent = question.right;
  $("fields").replaceChildren(...question.fields.map(fieldRow));
  $("bare").hidden = question.fields.length > 0;
}

async function showEnd() {
  const tally = `${countOf("yes")} yes, ${countOf("no")} no, ${countOf("unsure")} unsure`;
  $("finished").textContent = questions.length ? `All answered: ${tally}` : "This sheet holds no questions";
  $("doubts").hidden = !countOf("unsure");
  $("result").replaceChildren();
  if (unsaved.length || !questions.length) return;
  try {
    $("result").innerHTML = await (await ask("result")).text(); // the server has escaped it
  } catch (error) {
    tell(error.message);
  }
}

function tell(message) {
  Object.assign($("notice"), { textContent: message, hidden: !message });
}

// Moving and answering

// The result stays out of reach until the end, so that it cannot sway an answer.
const lastPlace = () => questions.length - (countOf("") ? 1 : 0);

function goTo(place) {
  at = Math.max(0, Math.min(place, lastPlace()));
  show();
}

function goOnFrom(place) {
  const later = questions.findIndex((question, index) => index > place && question.answer === seeking);
  if (later < 0) seeking = "";
  const open = later < 0 ? questions.findIndex((question) => !question.answer) : later;
  goTo(open < 0 ? questions.length : open);
}

function answer(word) {
  if (!questions[at]) return;
  done.push({ at, was: questions[at].answer });
  record(at, word);
  goOnFrom(at);
}

function undo() {
  const last = done.pop();
  if (!last) return;
  record(last.at, last.was);
  goTo(last.at);
}

// Saving. The page moves on at once, and answers are sent one by one. If one fails, the page goes back to it.

async function ask(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(new URL(path, location.origin + location.pathname), { cache: "no-store", ...post }).catch(() => {
    throw new Error("The server is not answering. Start er-monitor review again, and go on from here.");
  });
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
}

function record(place, word) {
  const { left, right, answer: was } = questions[place];
  questions[place].answer = word;
  $("saved").textContent = "Saving\u2026";
  if (unsaved.push({ place, body: { left, right, answer: word, was } }) === 1) save();
}

async function save() {
  try {
    for (; unsaved.length; unsaved.shift()) {
      const { place, body } = unsaved[0];
      await ask("api/answer", body);
      if (unsaved.length === 1) $("saved").textContent = `Question ${place + 1} is saved as ${body.answer || "empty"}`;
    }
    tell("");
    if (!questions[at]) show();
  } catch (error) {
    const lost = unsaved.splice(0);
    for (const { place, body } of [...lost].reverse()) questions[place].answer = body.was;
    done = [];
    $("saved").textContent = "";
    goTo(lost[0].place);
    await load();
    tell(`${lost.length > 1 ? `The last ${lost.length} answers were` : "That answer was"} not saved. ${error.message}`);
  }
}

// Take up the file as it is now. Someone may have answered, sorted or deleted rows elsewhere.
async function load() {
  const stateOf = (list) => JSON.stringify(list.map(({ left, right, answer }) => [left, right, answer]));
  const before = stateOf(questions);
  try {
    const fresh = (await (await ask("api/questions")).json()).questions;
    if (loaded && (unsaved.length || stateOf(questions) !== before || stateOf(fresh) === before)) return;
    const shown = questions[at];
    [questions, loaded] = [fresh, true];
    done = questions.flatMap((question, index) => (question.answer ? [{ at: index, was: "" }] : []));
    const same = questions.findIndex(({ left, right }) => left === shown?.left && right === shown?.right);
    if (same < 0) goOnFrom(-1);
    else goTo(same);
  } catch (error) {
    tell(error.message);
  }
}

for (const button of answerButtons) button.addEventListener("click", () => answer(button.dataset.answer));
$("undo").addEventListener("click", undo);
$("previous").addEventListener("click", () => goTo(at - 1));
$("next").addEventListener("click", () => goTo(at + 1));
$("revisit").addEventListener("click", () => {
  seeking = "unsure";
  goOnFrom(-1);
});
// A clicked button gives up the focus, or the space bar would press it again.
addEventListener("click", ({ target, detail }) => detail && target.closest("button") && $("main").focus());
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const plain = !event.ctrlKey && !event.metaKey && !event.altKey;
  if (!loaded) return;
  if (key === "z" || key === "backspace") event.repeat || undo();
  else if (plain && Object.hasOwn(KEYS, key)) event.repeat || answer(KEYS[key]); // a held key must not answer unseen pairs
  else if (plain && key === "arrowleft") goTo(at - 1);
  else if (plain && key === "arrowright") goTo(at + 1);
  else return;
  event.preventDefault();
});
addEventListener("focus", load);
addEventListener("beforeunload", (event) => unsaved.length && event.preventDefault());
$("main").focus(); // so that the arrows scroll a long record
load();
