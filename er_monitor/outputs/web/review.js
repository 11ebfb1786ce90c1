"use strict";
const KEYS = { y: "yes", n: "no", u: "unsure", "?": "unsure" };
const NEAR_MISSES_TRIED = 200;
const DOUBLE_TAP_MS = 400; // a second press of a button within this time is taken for a double tap
const SLOW_MS = 1500; // a save that takes longer is reported
const TIMEOUT_MS = 5000;
const RETRY_MS = 1000;
const REFRESH_MS = 2000; // between looks at what other labellers have answered
const $ = (id) => document.getElementById(id);
const answerButtons = document.querySelectorAll("[data-answer]");

const randomId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");
const pairOf = ({ left, right }) => JSON.stringify([left, right].sort());

// What this tab must still know after a reload. An action is {left, right, answer, was}.
const sheet = document.body.dataset.sheet;
const session = {
  labeller: randomId(),
  done: [], // this person's actions, which undo takes back from the end
  unsaved: [], // the actions that the server has not confirmed, oldest first
  ...JSON.parse(sessionStorage.getItem(sheet)),
};
const keepSession = () => sessionStorage.setItem(sheet, JSON.stringify(session));

const pageId = randomId(); // with `sent`, it lets the server drop a request that arrives late
let sent = 0;
let questions = []; // each has the `answer` that is shown, and the one that is `saved` in the file
let at = 0; // the question shown; one past the last is the result
let seeking = ""; // an answer leads on to the next question that has this one
let loaded = false;
let saving = false;
let refreshedAt = 0;
let pressedAt = -Infinity;
const messages = { trouble: "", conflict: "" };

const placeOf = (action) => questions.findIndex((question) => pairOf(question) === pairOf(action));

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

function showProgress() {
  const saved = questions.filter((question) => question.saved).length;
  const waiting = session.unsaved.length;
  const stuck = messages.trouble && waiting;
  $("count").textContent = `${saved} of ${questions.length} answered${stuck ? `, ${waiting} not saved` : ""}`;
  Object.assign($("progress"), { max: questions.length || 1, value: saved });
  const lead = `${waiting > 1 ? `${waiting} answers are` : "1 answer is"} not saved yet. Keep this tab open: it will try again. `;
  const text = `${stuck ? lead : ""}${messages.trouble} ${messages.conflict}`.trim();
  Object.assign($("notice"), { textContent: text, hidden: !text });
  $("undo").disabled = !session.done.length;
}

function tell(changed) {
  Object.assign(messages, changed);
  showProgress();
}

function show() {
  const question = questions[at];
  showProgress();
  $("question").hidden = !question;
  $("end").hidden = !!question;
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
  const signed = question.by && question.answer && question.answer === question.saved;
  $("signed").textContent = signed ? `Answered ${question.saved} by ${question.by}, ${question.at}` : "";
  $("bare").hidden = question.fields.length > 0;
}

async function showEnd() {
  const tally = `${countOf("yes")} yes, ${countOf("no")} no, ${countOf("unsure")} unsure`;
  $("finished").textContent = session.unsaved.length ? "Saving your answers\u2026" : questions.length ? `All answered: ${tally}` : "This sheet holds no questions";
  $("doubts").hidden = !countOf("unsure");
  $("result").replaceChildren();
  if (session.unsaved.length || !questions.length) return;
  try {
    $("result").innerHTML = await (await ask("result")).text(); // the server has escaped it
  } catch (error) {
    tell({ trouble: error.message });
    setTimeout(refresh, RETRY_MS);
  }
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
  const { left, right, answer: was } = questions[at];
  messages.conflict = "";
  if (word !== was) {
    session.done.push({ left, right, answer: word, was });
    record(at, { answer: word, was });
  }
  goOnFrom(at);
}

function undo() {
  const last = session.done.pop();
  if (!last) return;
  const place = placeOf(last);
  messages.conflict = "";
  if (place < 0) return tell({ conflict: "Your last answer cannot be undone, as its row has left the sheet." });
  record(place, { answer: last.was, was: last.answer, undo: true });
  goTo(place);
}

// Saving. The page moves on at once. Actions are sent in order, each until the server has saved or refused it.

async function ask(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const options = { cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS), ...post };
  const response = await fetch(new URL(path, location.origin + location.pathname), options).catch(() => {
    throw new Error("The server is not answering. If er-monitor review has stopped, start it again.");
  });
  if (response.ok) return response;
  const message = (await response.json().catch(() => ({}))).error ?? response.statusText;
  throw Object.assign(new Error(message), { final: [400, 403, 409].includes(response.status) });
}

function record(place, change) {
  const { left, right } = questions[place];
  questions[place].answer = change.answer;
  $("saved").textContent = "Saving\u2026";
  const who = { by: $("name").value.trim(), labeller: session.labeller };
  session.unsaved.push({ left, right, ...change, ...who, sheet, page: pageId, number: ++sent });
  keepSession();
  save();
}

function settle(action, { saved, by, at: time }) {
  const place = placeOf(action);
  if (place < 0) return;
  Object.assign(questions[place], { saved, by, at: time });
  if (!session.unsaved.length) $("saved").textContent = `Question ${place + 1} is saved as ${saved || "empty"}`;
  if (saved !== action.answer) messages.conflict = `Question ${place + 1} keeps the answer ${saved}, which someone else gave too.`;
}

// The file's answer stands, so this person's other actions on the pair have lost their meaning.
function giveUp(action, reason) {
  const other = (each) => pairOf(each) !== pairOf(action);
  [session.done, session.unsaved] = [session.done.filter(other), session.unsaved.filter(other)];
  messages.conflict += ` Your ${action.undo ? "undo" : "answer"} for ${action.left} and ${action.right} was not saved: ${reason}.`;
  $("saved").textContent = "";
}

async function save() {
  if (saving) return;
  saving = true;
  while (session.unsaved.length) {
    const [action] = session.unsaved;
    const slow = setTimeout(() => messages.trouble || tell({ trouble: "The server is not answering." }), SLOW_MS);
    const body = { ...action };
    action.repeated = true;
    keepSession();
    try {
      const reply = await (await ask("api/answer", body)).json();
      session.unsaved.shift();
      messages.trouble = "";
      settle(action, reply);
    } catch (error) {
      tell({ trouble: error.final ? "" : error.message });
      if (error.final) giveUp(action, error.message);
      else await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    clearTimeout(slow);
    keepSession();
    showProgress();
  }
  saving = false;
  if (!questions[at] || messages.conflict || performance.now() - refreshedAt > REFRESH_MS) refresh();
}

// Read the file as it is now. Someone may have answered, sorted or deleted rows elsewhere.
async function refresh() {
  const sentBefore = sent;
  const wasSaving = saving;
  refreshedAt = performance.now();
  let fresh;
  try {
    fresh = (await (await ask(`api/questions?sheet=${sheet}`)).json()).questions;
  } catch (error) {
    tell({ trouble: error.message });
    return saving || setTimeout(refresh, RETRY_MS);
  }
  if (loaded && (wasSaving || sent !== sentBefore)) return; // it may lack this person's latest answers
  const shown = questions[at];
  questions = fresh.map((question) => ({ ...question, saved: question.answer }));
  for (const action of session.unsaved) Object.assign(questions[placeOf(action)] ?? {}, { answer: action.answer });
  messages.trouble = "";
  const place = shown ? placeOf(shown) : -1;
  // An open question stays open on screen. Its answer then conflicts with another's, and does not replace it unseen.
  if (place >= 0 && !shown.answer && !messages.conflict) questions[place].answer = "";
  if (place < 0) goOnFrom(-1);
  else if (JSON.stringify([place, questions[place].answer]) === JSON.stringify([at, shown.answer])) showProgress();
  else goTo(place);
  loaded = true;
  if (session.unsaved.length) save();
}

// The first press changes the question, so the second half of a double tap would act on one that nobody has seen.
function onSinglePress(button, act) {
  button.addEventListener("click", ({ detail, timeStamp }) => {
    const second = timeStamp - pressedAt < DOUBLE_TAP_MS;
    if (second || (detail === 2 && timeStamp - pressedAt < 2 * DOUBLE_TAP_MS)) return;
    pressedAt = timeStamp;
    act();
  });
}

for (const button of answerButtons) onSinglePress(button, () => answer(button.dataset.answer));
onSinglePress($("undo"), undo);
onSinglePress($("revisit"), () => {
  seeking = "unsure";
  goOnFrom(-1);
});
$("previous").addEventListener("click", () => goTo(at - 1));
$("next").addEventListener("click", () => goTo(at + 1));
$("name").value ||= sessionStorage.getItem("name") ?? "";
$("name").addEventListener("input", () => sessionStorage.setItem("name", $("name").value));
// A clicked button gives up the focus, or the space bar would press it again.
addEventListener("click", ({ target, detail }) => detail && target.closest("button") && $("main").focus());
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const plain = !event.ctrlKey && !event.metaKey && !event.altKey;
  if (event.target === $("name")) return key === "enter" && $("main").focus();
  if (!loaded) return;
  if (key === "enter" && event.repeat) event.preventDefault(); // held on a button, it would press it again and again
  else if ((key === "z" && !event.shiftKey) || key === "backspace") event.repeat || undo(); // with Shift it means redo
  else if (plain && Object.hasOwn(KEYS, key)) event.repeat || answer(KEYS[key]); // a held key must not answer unseen pairs
  else if (plain && key === "arrowleft") goTo(at - 1);
  else if (plain && key === "arrowright") goTo(at + 1);
  else return;
  event.preventDefault();
});
addEventListener("focus", () => loaded && refresh());
addEventListener("beforeunload", (event) => session.unsaved.length && event.preventDefault());
$("main").focus(); // so that the arrows scroll a long record
refresh();
