// The list of short links, and the dialog of one.
import { action, command, option, run, toolbar } from "./actions.js";
import { barChart } from "./charts.js";
import { $, el } from "./dom.js";
import { count, counted } from "./format.js";
import { address, badge, button, facts, heading, moment, nameLink, note, relative, userText } from "./parts.js";
import { ask, rowsOf } from "./server.js";
import { cursorPager, table } from "./table.js";

const dayMs = 864e5;
const [fewestDays, mostDays] = [30, 90];

const lifetimes = {
  3600: "in an hour",
  86400: "in a day",
  604800: "in a week",
  2592000: "in 30 days",
  31536000: "in a year",
};
const urlField = { name: "url", label: "URL", required: true, placeholder: "https://" };
const limitField = { name: "limit", label: "Most visits", type: "number", min: 1, placeholder: "no limit" };
const tagsField = { name: "tags", label: "Tags", hint: "with commas between them" };
const queryField = {
  name: "query",
  label: "A visitor's query is",
  choices: { DROPQUERY: "dropped", PASSQUERY: "passed on" },
};

export const newLinkAction = () =>
  action({
    label: "Make a link",
    fields: [
      urlField,
      { name: "alias", label: "Key", hint: "Leave it empty to have one made." },
      { name: "ttl", label: "Expires", choices: { never: "never", ...lifetimes }, value: "never" },
      limitField,
      queryField,
      tagsField,
    ],
    async perform({ url, alias, ttl, limit, query, tags }) {
      const key = await run(
        "LINK.ADD",
        url.trim(),
        option("ALIAS", alias),
        ttl === "never" ? [] : ["TTL", ttl],
        option("MAXVISITS", limit),
        option("TAGS", tags),
        query === "PASSQUERY" ? query : [],
      );
      location.hash = address({ link: key });
      return `Made the link ${key}.`;
    },
  });

// Only what the user changes is sent, so that the form undoes no one else's change.
function editAction(link) {
  const was = {
    ttl: "same",
    limit: String(link.max_visits ?? ""),
    tags: link.tags.join(", "),
    query: link.pass_query ? "PASSQUERY" : "DROPQUERY",
  };
  const fields = [
    { name: "ttl", label: "Expires", choices: { same: "as it does now", never: "never", ...lifetimes } },
    { ...limitField, hint: `counting the ${count(link.visits)} so far` },
    queryField,
    tagsField,
  ];
  return action({
    label: "Edit",
    title: `Edit ${link.key}`,
    submit: "Save",
    fields: fields.map((field) => ({ ...field, value: was[field.name] })),
    async perform(form) {
      const words = {
        ttl: form.ttl === "never" ? ["PERSIST"] : ["TTL", form.ttl],
        limit: ["MAXVISITS", form.limit || "0"],
        tags: ["TAGS", form.tags],
        query: [form.query],
      };
      const changes = Object.keys(was)
        .filter((name) => form[name] !== was[name])
        .flatMap((name) => words[name]);
      if (changes.length === 0) return "Nothing was changed.";
      await run("LINK.EDIT", link.key, changes);
      return `Saved ${link.key}.`;
    },
  });
}

const linkActions = (link) =>
  toolbar(
    editAction(link),
    action({
      label: "Change the URL",
      question: "Everyone who has this link will go to the new URL. The old one is not kept.",
      fields: [{ ...urlField, value: link.url }],
      perform: ({ url }) => command(["LINK.SET", link.key, url.trim()], `Changed the URL of ${link.key}.`)(),
    }),
    action({
      label: "Delete",
      title: `Delete the link ${link.key}?`,
      question: "It will stop working, and its visits will be gone for good.",
      destroys: true,
      perform: command(["LINK.DEL", link.key], `Deleted ${link.key}.`),
    }),
  );

function listByTag(tag) {
  const input = Object.assign($("#links [name=tag]"), { value: tag });
  input.dispatchEvent(new Event("input", { bubbles: true }));
  $("#detail").close();
  input.focus();
}

const tagsOf = (link) =>
  link.tags.length > 0 &&
  el(
    "span",
    "tags",
    link.tags.map((tag) => button(tag, () => listByTag(tag))),
  );
const visitsOf = (link) => count(link.visits) + (link.max_visits ? ` of ${count(link.max_visits)}` : "");

const columns = [
  { title: "Key", cell: (link) => nameLink(link.name, { link: link.name }) },
  { title: "URL", cell: (link) => el("bdi", "clipped", link.url.replace(/^https:\/\//, "")), kind: "text" },
  { title: "Tags", cell: (link) => tagsOf(link) || "–", kind: "text" },
  { title: "Visits", cell: visitsOf, kind: "number" },
  { title: "Expires", cell: (link) => relative(link.expires_ms), kind: "number" },
  { title: "State", cell: (link) => badge(link.state) },
];

// The server searches for a moment at a time. The page keeps the place where the first match may be, and goes on.
export async function linkSection(panel) {
  const { state } = panel;
  const { search, tag, cursors = [], searchedTo } = state;
  const listing = await ask("links", { name: search, tag, cursor: cursors.at(-1) ?? searchedTo });
  if (listing.rows.length === 0 && listing.cursor !== "0") {
    const onward = cursors.length > 0 ? { cursors: cursors.with(-1, listing.cursor) } : { searchedTo: listing.cursor };
    setTimeout(() => panel.state === state && panel.change(onward));
    return note("Searching… None so far.");
  }
  const ifEmpty = search || tag ? "None matches." : "None yet. LINK.ADD makes one.";
  return [
    table(rowsOf(listing), cursors.length > 0 ? "There are no more." : ifEmpty, columns),
    cursorPager(listing.cursor, "", panel),
  ];
}

function visitsByDay(visits) {
  const dates = Object.keys(visits).sort();
  if (dates.length === 0) return note(`None in the last ${mostDays} days.`);
  const last = Math.max(Date.now(), Date.parse(dates.at(-1)));
  const length = Math.max(fewestDays, Math.floor((last - Date.parse(dates[0])) / dayMs) + 1);
  const days = Array.from({ length }, (_, i) => new Date(last - (length - 1 - i) * dayMs).toISOString().slice(0, 10));
  return [
    barChart(
      "Visits on each day",
      days.map((day) => [day, visits[day] ?? 0]),
    ),
    el(
      "details",
      "",
      el("summary", "", `The figures of ${counted(dates.length, "day")}`),
      facts(Object.fromEntries(dates.reverse().map((day) => [day, count(visits[day])]))),
    ),
  ];
}

export async function linkDialog(panel) {
  const link = await ask("link", { key: panel.state.link });
  if (!link) return note("There is no such link.");
  return [
    linkActions(link),
    facts({
      State: badge(link.state),
      "Short URL": link.short_url && el("code", "", link.short_url),
      URL: link.url.length > 300 ? userText(link.url) : el("bdi", "", link.url),
      Kind: link.kind + (link.permanent ? ", with a permanent redirect" : ""),
      Tags: tagsOf(link),
      "A visitor's query": link.pass_query ? "is passed on" : "is dropped",
      Visits: visitsOf(link),
      "Last visit": moment(link.last_visit_ms),
      Created: moment(link.created_ms),
      Expires: moment(link.expires_ms) ?? "never",
    }),
    heading("Visits by day, in UTC"),
    visitsByDay(link.visits_by_day),
  ];
}
