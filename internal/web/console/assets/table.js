// Tables, with their order and their pages. A panel's state says which are shown.
import { el } from "./dom.js";
import { count } from "./format.js";
import { note } from "./parts.js";

const pageSize = 10;

function headingOf({ title, sort, kind }, panel) {
  if (!sort) return el("th", { class: kind, scope: "col" }, title);
  const order = panel.state.sort === sort && panel.state.order;
  const isNextAscending = order ? order === "descending" : sort === "name";
  const onclick = () => panel.change({ sort, order: isNextAscending ? "ascending" : "descending", offset: 0 });
  return el("th", { class: kind, scope: "col", "aria-sort": order }, el("button", { type: "button", onclick }, title));
}

// A column has a title and a cell, which is made from a row. It may have a kind, which is a class, and a name to
// sort by. Each row has a name of its own. One with an error shows that instead.
export function table(rows, ifEmpty, columns, panel) {
  if (rows.length === 0) return note(ifEmpty);
  const cellOf = (row, { title, cell, kind }) => el("td", { class: kind, "data-title": title }, cell(row));
  const cellsOf = (row) =>
    row.error
      ? [cellOf(row, columns[0]), el("td", { class: "problem", colspan: columns.length - 1 }, row.error)]
      : columns.map((column) => cellOf(row, column));
  return el(
    "table",
    "",
    el(
      "thead",
      "",
      el(
        "tr",
        "",
        columns.map((column) => headingOf(column, panel)),
      ),
    ),
    el(
      "tbody",
      "",
      rows.map((row) => el("tr", { "data-key": row.name }, cellsOf(row))),
    ),
  );
}

// The buttons are not disabled outright, since that would take the focus from them.
function pager(text, turns) {
  const buttons = Object.entries(turns).map(([label, onclick]) =>
    el("button", { type: "button", "data-key": label, "aria-disabled": !onclick, onclick: onclick || null }, label),
  );
  return el("div", { class: "pager", "data-key": "pager" }, el("span", "quiet", text), buttons);
}

export function offsetPager(offset, total, panel) {
  const turnTo = (offset) => () => panel.change({ offset });
  const end = Math.min(total, offset + pageSize);
  return (
    total > pageSize &&
    pager(`${count(offset + 1)}–${count(end)} of ${count(total)}`, {
      First: offset > 0 && turnTo(0),
      Previous: offset > 0 && turnTo(Math.max(0, offset - pageSize)),
      Next: end < total && turnTo(end),
      Last: end < total && turnTo(Math.floor((total - 1) / pageSize) * pageSize),
    })
  );
}

// A listing by cursor can only go on, so the panel keeps the cursors that led here.
export function cursorPager(next, total, panel) {
  const { cursors = [] } = panel.state;
  const turnTo = (cursors) => () => panel.change({ cursors });
  const place = `Page ${count(cursors.length + 1)}${total ? ` · ${total} in all` : ""}`;
  return (
    (cursors.length > 0 || next !== "0") &&
    pager(place, {
      First: cursors.length > 0 && turnTo([]),
      Previous: cursors.length > 0 && turnTo(cursors.slice(0, -1)),
      Next: next !== "0" && turnTo([...cursors, next]),
    })
  );
}

export const emptyText = (panel, ifNone) => (panel.state.search ? "None has that in its name." : ifNone);

// wholeTable searches, sorts and pages rows that the server gives all at once.
// A column sorts by the field that it names.
export function wholeTable(all, ifNone, columns, panel) {
  const { search = "", sort, order } = panel.state;
  const compare = (a, b) => (a > b) - (a < b);
  const sign = order === "ascending" ? 1 : -1;
  const rows = all
    .filter((row) => row.name.toLowerCase().includes(search.toLowerCase()))
    .sort((a, b) => sign * compare(a[sort], b[sort]) || b.urgency - a.urgency || compare(a.name, b.name));
  const offset = Math.min(panel.state.offset ?? 0, Math.floor(Math.max(rows.length - 1, 0) / pageSize) * pageSize);
  return [
    table(rows.slice(offset, offset + pageSize), emptyText(panel, ifNone), columns, panel),
    offsetPager(offset, rows.length, panel),
  ];
}
