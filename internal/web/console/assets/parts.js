// The small pieces that the page is built from.
import { el } from "./dom.js";
import { clip, date, span } from "./format.js";

const shortText = 60;

export const note = (...text) => el("p", "quiet", text);
export const quiet = (text) => el("span", "quiet", text);
export const heading = (text) => el("h3", { "data-key": text.split(":")[0] }, text);
export const badge = (state) => el("span", `badge ${state}`, state.replace("_", " "));
export const rated = (text, isFine) => el("span", isFine ? "" : "warn", text);
export const button = (text, onclick) => el("button", { type: "button", "data-key": text, onclick }, text);
export const address = (parameters) => `#${new URLSearchParams(parameters)}`;
export const link = (text, parameters, attributes) => el("a", { href: address(parameters), ...attributes }, text);

// A link to something that has a dialog, which shows the whole of its name.
export const nameLink = (text, parameters) => link(el("bdi", "", clip(text, shortText)), parameters);
export const pausableLink = ({ name, paused }, kind) => [
  nameLink(name, { [kind]: name }),
  paused ? [" ", badge("paused")] : null,
];
export const jobLink = (id, text = id) => link(text, { job: id });

// userText folds a long text, which the reader can open.
export function userText(text) {
  if (text.length <= shortText) return el("bdi", "", text);
  return el("details", "", el("summary", "", el("bdi", "", clip(text, shortText))), el("bdi", "", text));
}

export function relative(ms) {
  if (!ms) return "–";
  const away = ms - Date.now();
  const words = away > 0 ? `in ${span(away)}` : `${span(-away)} ago`;
  return el("time", { title: date(ms) }, Math.abs(away) < 2000 ? "now" : words);
}

export const moment = (ms) => ms && [date(ms), " ", quiet(["(", relative(ms), ")"])];

export function bar(share, warnAt) {
  const meter = el("progress", { class: share >= warnAt && "warn", value: Math.min(1, share), "aria-hidden": true });
  return el("span", "share", meter, `${Math.round(100 * share)}%`);
}

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value != null && value !== false);
  return el(
    "dl",
    "",
    known.map(([term, value]) => [el("dt", { "data-key": term }, term), el("dd", { "data-key": term }, value)]),
  );
}
