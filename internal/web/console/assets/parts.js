// The pieces that the page is built from. Text from the server only ever becomes text nodes.

export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child != null));
  return element;
}

// Bytes that are not UTF-8 come in base64, and are shown as redis-cli shows them.
function spellBytes(_, value) {
  if (value?.$base64 === undefined) return value;
  return atob(value.$base64).replace(/[^ -~]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

export async function ask(view, parameters = {}) {
  // Built from the origin, since fetch refuses a base that has a password in it.
  const url = new URL(`status/${view}?${new URLSearchParams(parameters)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(10000) });
  if (!response.ok) throw new Error(await response.text());
  const { data, error } = JSON.parse(await response.text(), spellBytes);
  if (error) throw new Error(error);
  return data;
}

// show leaves what has not changed alone, which keeps the focus and any selection.
export async function show(body, build) {
  const turn = (body.turn = Symbol());
  let parts;
  try {
    parts = [await build()].flat().filter(Boolean);
  } catch (error) {
    parts = [el("p", "problem", error.message)];
  }
  const fresh = el("div", "", ...parts);
  const isSelected = !getSelection().isCollapsed && body.contains(getSelection().anchorNode);
  if (turn === body.turn && !isSelected && !fresh.isEqualNode(body.firstChild)) body.replaceChildren(fresh);
}

export const note = (text) => el("p", "quiet", text);
export const badge = (state) => el("span", `badge ${state}`, state.replace("_", " "));
export const count = (n) => BigInt(n).toLocaleString();

export function name(text) {
  const element = el("span", "name", text);
  element.title = text;
  return element;
}

export function link(text, parameters, className) {
  const element = el("a", className, text);
  element.href = `#${new URLSearchParams(parameters)}`;
  return element;
}

export function button(text, action) {
  const element = el("button", "", text);
  element.onclick = action;
  return element;
}

export function span(ms) {
  const [unit, size] = [["d", 864e5], ["h", 36e5], ["min", 6e4], ["s", 1e3]].find(([, size]) => Math.abs(ms) >= 2 * size) ?? ["ms", 1];
  return `${Math.round(ms / size)} ${unit}`;
}

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(n, 1)) / 3));
  return `${+(n / 1000 ** power).toPrecision(3)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export const percent = (share) => (share > 0 && share < 1e-6 ? "< 0.0001%" : `${+(100 * share).toPrecision(share < 0.1 ? 2 : 3)}%`);
export const date = (ms) => ms && `${new Date(ms).toISOString().replace("T", " ").replace("Z", "")} UTC`;

export function relative(ms) {
  if (!ms) return "–";
  const away = ms - Date.now();
  const element = el("time", "", Math.abs(away) < 2000 ? "now" : away > 0 ? `in ${span(away)}` : `${span(-away)} ago`);
  element.title = date(ms);
  return element;
}

export function bar(share, warnAt = Infinity) {
  const filled = el("span");
  filled.style.width = `${Math.min(100, 100 * share)}%`;
  return el("span", "", el("span", share >= warnAt ? "bar warn" : "bar", filled), `${Math.round(100 * share)}%`);
}

// A column is a heading, how to make its cell from a row, and perhaps classes. A row with an error shows that instead.
export function table(rows, ifEmpty, columns) {
  if (rows.length === 0) return note(ifEmpty);
  const line = (row) => {
    const cells = (row.error ? columns.slice(0, 1) : columns).map(([, cell, classes]) => el("td", classes, cell(row)));
    if (row.error) cells.push(Object.assign(el("td", "problem", row.error), { colSpan: columns.length - 1 }));
    return el("tr", "", ...cells);
  };
  const headings = el("tr", "", ...columns.map(([heading, , classes]) => el("th", classes, heading)));
  return el("table", "", el("thead", "", headings), el("tbody", "", ...rows.map(line)));
}

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value != null);
  return el("dl", "", ...known.flatMap(([term, value]) => [el("dt", "", term), el("dd", "", value)]));
}

// rowsOf flattens a listing, and drops what has gone since it was named.
export const rowsOf = (listing) => listing.rows.filter((row) => row.info || row.error).map((row) => ({ ...row.info, name: row.name, error: row.error }));
