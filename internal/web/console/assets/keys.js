// The lists of sequences, filters and locks, which the server searches, sorts and pages.
import { action, command } from "./actions.js";
import { bytes, count, percent, span } from "./format.js";
import { bar, note, quiet, rated, userText } from "./parts.js";
import { ask, rowsOf } from "./server.js";
import { emptyText, offsetPager, table } from "./table.js";

const oldOrderMs = 5000;

// A column that sorts has a figure. The server's order can be a moment old, so each page is put in order again.
const section = (view, ifNone, columns) => async (panel) => {
  const { search, sort, order, offset } = panel.state;
  const listing = await ask(view, { name: search, sort, order, offset });
  const rows = rowsOf(listing);
  const figure = columns.find((column) => column.sort === sort)?.figure;
  if (figure && !rows.some((row) => row.error))
    rows.sort((a, b) => (order === "ascending" ? 1 : -1) * (figure(a) - figure(b)));
  const keyColumn = { title: "Key", sort: "name", cell: (row) => userText(row.name) };
  const none = listing.is_limited ? "None that this user may see." : emptyText(panel, ifNone);
  return [
    table(rows, listing.total > listing.rows.length ? "These have gone." : none, [keyColumn, ...columns], panel),
    offsetPager(listing.offset, listing.total, panel),
    listing.is_cut && note("There are more than the page can list. The whole of a key finds any of them."),
    listing.age_ms > oldOrderMs &&
      note(`The list and its order are from ${span(listing.age_ms)} ago. The figures are new.`),
  ];
};

function used({ start, max, step, left }) {
  const all = (BigInt(max) - BigInt(start)) / BigInt(step) + 1n;
  return Math.max(0, Number(all - BigInt(left)) / Number(all));
}

export const sequenceSection = section("sequences", "None yet. INCR makes one.", [
  { title: "Last", cell: (s) => count(s.last), kind: "number" },
  {
    title: "Left",
    cell: (s) => (s.left.length > 15 ? Number(s.left).toExponential(1) : count(s.left)),
    kind: "number",
  },
  { title: "Used", sort: "used", figure: used, cell: (s) => bar(used(s), 0.8) },
]);

const fullness = (f) => f.items / Math.max(f.capacity, 1);
const copies = (f) => rated(`${f.copies_in_sync} of ${f.copies}`, f.copies_in_sync >= f.copies);

export const filterSection = section("filters", "None yet. BF.ADD makes one.", [
  { title: "Items", sort: "items", figure: (f) => f.items, cell: (f) => count(f.items), kind: "number" },
  { title: "Of capacity", sort: "full", figure: fullness, cell: (f) => bar(fullness(f), 0.9) },
  {
    title: "False positives",
    sort: "rate",
    figure: (f) => f.false_positive_rate,
    cell: (f) => percent(f.false_positive_rate),
    kind: "number",
  },
  { title: "Size", sort: "bytes", figure: (f) => f.bytes, cell: (f) => bytes(f.bytes), kind: "number" },
  { title: "Window", cell: (f) => (f.window_ms ? span(f.window_ms) : "–"), kind: "number" },
  { title: "Copies in sync", sort: "copies", figure: (f) => f.copies_in_sync, cell: copies, kind: "number" },
  { title: "Owner", cell: (f) => quiet(f.owner) },
]);

// The token is that of the grant on the screen, so a later holder's is safe.
const releaseAction = ({ name, owner, token }) =>
  token &&
  action({
    label: "Release",
    title: `Release the lock ${name}?`,
    question: ["Its holder may still be at work, and will not know until it renews. The holder is ", userText(owner)],
    destroys: true,
    perform: command(["LOCK.RELEASE", name, token], (did) =>
      did ? `Released ${name}.` : "That grant had ended already.",
    ),
  });

const timeLeft = (lock) => (lock.ttl_ms < 0 ? Number.MAX_VALUE : lock.ttl_ms);

export const lockSection = section("locks", "None is held.", [
  { title: "Owner", cell: (lock) => userText(lock.owner), kind: "text" },
  { title: "Token", sort: "token", figure: (lock) => lock.token, cell: (lock) => lock.token ?? "–", kind: "number" },
  {
    title: "Ends in",
    sort: "ends",
    figure: timeLeft,
    cell: (lock) => (lock.ttl_ms < 0 ? "never" : span(lock.ttl_ms)),
    kind: "number",
  },
  { title: "Waiters", cell: (lock) => lock.waiters, kind: "number" },
  { title: "", cell: releaseAction, kind: "actions" },
]);
