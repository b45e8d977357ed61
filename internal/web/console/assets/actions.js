// Buttons that change things, the questions and forms that come first, and the message that follows.
import { $, el } from "./dom.js";
import { capital } from "./format.js";
import { NoAnswer, send } from "./server.js";

const messageMs = 8000;
const prompt = $("#prompt");
let messageTimer;

function describeFailure(error) {
  const caveat = error instanceof NoAnswer ? " It may or may not have been done: look before you try again." : "";
  return `${capital(error.message)}.${caveat}`;
}

// Only what is in an open dialog is read out, and drawn above its backdrop.
function say(text, isProblem) {
  const message = Object.assign($("#message"), { textContent: text, className: isProblem ? "problem" : "" });
  ($("#detail[open]") ?? document.body).append(message);
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => (message.textContent = ""), isProblem ? 4 * messageMs : messageMs);
}

// run sends a command. Whatever comes of it, the page then looks again.
export async function run(...words) {
  try {
    return await send(words.flat());
  } finally {
    dispatchEvent(new Event("changed"));
  }
}

// option gives a command's option, unless its field was left empty.
export const option = (word, value) => (value.trim() === "" ? [] : [word, value.trim()]);

export function milliseconds(seconds) {
  return seconds && String(Math.round(Number(seconds) * 1000));
}

// A field has a name, a label, perhaps a hint, and either choices, or lines, or the attributes of an input.
function fieldOf({ label, hint, choices, lines, value, ...attributes }) {
  const options = Object.entries(choices ?? {}).map(([value, text]) => el("option", { value }, text));
  const tag = (choices && "select") || (lines && "textarea") || "input";
  const control = el(tag, { autocomplete: "off", spellcheck: "false", rows: lines, ...attributes }, options);
  if (value != null) control.value = value;
  const isWide = !choices && !attributes.type;
  return el("label", isWide ? "whole" : "", el("span", "", label), control, hint && el("small", "quiet", hint));
}

// openPrompt stays open until perform has succeeded, so that nothing typed is lost to an error.
function openPrompt({ label, title = label, submit: verb = label, question, fields = [], destroys, perform }) {
  const problem = el("p", { class: "problem", role: "alert" });
  const submit = el("button", destroys ? "danger" : "primary", verb);
  const cancel = el(
    "button",
    { type: "button", autofocus: fields.length === 0, onclick: () => prompt.close() },
    "Go back",
  );
  const form = el(
    "form",
    "",
    el("h2", { id: "prompt-title" }, title),
    question && el("p", "", question),
    el("div", "fields", fields.map(fieldOf)),
    problem,
    el("div", "buttons", cancel, submit),
  );
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    Object.assign(submit, { ariaDisabled: "true", textContent: "Working…" });
    try {
      const message = await perform(Object.fromEntries(new FormData(form)));
      if (form.isConnected) prompt.close();
      say(message);
    } catch (error) {
      problem.textContent = describeFailure(error);
      if (!prompt.open || !form.isConnected) say(problem.textContent, true);
    }
    Object.assign(submit, { ariaDisabled: null, textContent: verb });
  };
  prompt.replaceChildren(form);
  prompt.showModal();
}

// These are the buttons whose commands are on their way, so that a double click sends one.
const busy = new WeakSet();

async function performAtOnce(button, perform) {
  if (busy.has(button)) return;
  busy.add(button);
  try {
    say(await perform());
  } catch (error) {
    say(describeFailure(error), true);
  }
  busy.delete(button);
}

// action makes a button. Its perform gets the values of any fields, and returns what to tell the user.
// With a question or fields it asks first. Buttons that take each other's place share a key, and so the focus.
export function action(spec) {
  const { label, key = label, question, fields, destroys, perform } = spec;
  const onclick = (event) => {
    if (event.detail > 1) return;
    if (question || fields) openPrompt(spec);
    else performAtOnce(event.currentTarget, perform);
  };
  return el(
    "button",
    { type: "button", class: destroys ? "action destroys" : "action", "data-key": key, onclick },
    label,
  );
}

// command is the perform of an action that is one fixed command.
export const command = (words, message) => async () => {
  const reply = await run(words);
  return typeof message === "function" ? message(reply) : message;
};

export const toolbar = (...buttons) => el("div", { class: "toolbar", "data-key": "toolbar" }, buttons);

// pauseAction is for a queue, whose commands start with JOB, or a schedule, whose commands start with CRON.
export function pauseAction(family, { name, paused }) {
  const [label, verb, outcome] = paused ? ["Resume", "RESUME", "Resumed"] : ["Pause", "PAUSE", "Paused"];
  return action({ label, key: "pause", perform: command([`${family}.${verb}`, name], `${outcome} ${name}.`) });
}
