// The page's sections, and the timers that refresh them.
import { jobLink, refreshDialog } from "./jobs.js";
import { ask, badge, bar, button, bytes, count, date, el, facts, link, name, note, percent, relative, rowsOf, show, span, table } from "./parts.js";
import { refreshVitals } from "./vitals.js";

const mostRows = 100;
const states = ["blocked", "waiting", "running", "done", "dead"];
const capital = (word) => word[0].toUpperCase() + word.slice(1);
const used = (sequence) => Math.max(0, 1 - sequence.left / ((sequence.max - sequence.start) / sequence.step + 1));
const isJobID = (text) => /^\d{12,}$/.test(text);
const firstOf = (rows) => rows.length > mostRows && note(`The first ${mostRows} of ${count(rows.length)}.`);

async function keys(view, text, ifEmpty, columns, urgency = () => 0) {
  const listing = await ask(view, { name: text });
  return [
    table(rowsOf(listing).sort((a, b) => urgency(b) - urgency(a)), text ? "None has that name." : ifEmpty, [["Key", (row) => name(row.name)], ...columns]),
    listing.rows.length >= mostRows && note("There may be more. Give a key to see another."),
  ];
}

// A search reads a thousand links at a time, so it may need several requests to find any.
async function findLinks(text, cursor) {
  for (const began = Date.now(); ; ) {
    const listing = await ask("links", { name: text, cursor });
    if (listing.rows.length > 0 || listing.cursor === "0" || Date.now() - began > 1000) return listing;
    cursor = listing.cursor;
  }
}

// Each section is given the text in its search box, and its own state.
const sections = {
  nodes: async () =>
    table(await ask("nodes"), "None.", [
      ["Node", (n) => el("span", "", n.node_id, n.self ? el("span", "quiet", " (this one)") : null)],
      ["Address", (n) => n.address],
      ["Version", (n) => name(n.version), "optional"],
      ["Clock offset", (n) => el("span", Math.abs(n.clock_offset_ms) > 1000 ? "warn" : "", span(n.clock_offset_ms)), "number"],
      ["Ceiling", (n) => relative(n.ceiling_ms), "number optional"],
    ]),

  id: async (text) => {
    if (!text) return note("Shows when and where it was made.");
    const id = await ask("id", { id: text });
    return facts({ Time: date(id.unix_ms), Node: id.node, Shard: id.shard, Sequence: id.seq, "UUID version": id.version });
  },

  queues: async (text) => {
    const trouble = (q) => 2 * (q.dead > 0) + (q.late_ms > 60000);
    const queues = Object.entries((await ask("queues")).queues)
      .map(([queue, counts]) => ({ queue, ...counts }))
      .filter((q) => isJobID(text) || q.queue.toLowerCase().includes(text.toLowerCase()))
      .sort((a, b) => trouble(b) - trouble(a));
    const cell = (q, state) => (q[state] ? link(count(q[state]), { queue: q.queue, state }, state === "dead" ? state : "") : el("span", "quiet", "0"));
    return [
      table(queues.slice(0, mostRows), text ? "None has that name." : "None yet. JOB.ADD makes one.", [
        ["Queue", (q) => name(q.queue)],
        ...states.map((state) => [capital(state), (q) => cell(q, state), "number"]),
        ["Late by", (q) => el("span", q.late_ms > 60000 ? "warn" : "", q.late_ms ? span(q.late_ms) : "–"), "number optional"],
      ]),
      firstOf(queues),
    ];
  },

  schedules: async (text) => {
    const schedules = (await ask("schedules")).filter((s) => s.name.toLowerCase().includes(text.toLowerCase()));
    return [
      table(schedules.slice(0, mostRows), text ? "None has that name." : "None yet. CRON.SET makes one.", [
        ["Name", (s) => name(s.name)],
        ["When", (s) => el("span", "", el("code", "", s.expr), s.dialect ? el("span", "quiet optional", ` ${s.dialect}`) : null, s.tz === "UTC" ? null : el("span", "quiet optional", ` ${s.tz}`))],
        ["Queue", (s) => name(s.queue), "optional"],
        ["Last", (s) => (s.last_job ? jobLink(s.last_job, relative(s.last_ms)) : "–"), "number"],
        ["Next", (s) => (s.next_ms ? relative(s.next_ms) : "–"), "number"],
      ]),
      firstOf(schedules),
    ];
  },

  sequences: (text) =>
    keys("sequences", text, "None yet. INCR makes one.", [
      ["Last", (s) => (s.last == null ? "–" : count(s.last)), "number"],
      ["Left", (s) => (s.left.length > 15 ? Number(s.left).toExponential(1) : count(s.left)), "number optional"],
      ["Used", (s) => bar(used(s), 0.8)],
    ], used),

  filters: (text) =>
    keys("filters", text, "None yet. BF.ADD makes one.", [
      ["Items", (f) => count(f.items), "number"],
      ["Of capacity", (f) => bar(f.items / f.capacity, 1)],
      ["False positives", (f) => percent(f.false_positive_rate), "number optional"],
      ["Size", (f) => bytes(f.bytes), "number optional"],
      ["Copies", (f) => (f.copies_in_sync < f.copies ? `only ${f.copies_in_sync} of ${f.copies}` : f.copies_in_sync), "number"],
    ]),

  locks: (text) =>
    keys("locks", text, "None is held.", [
      ["Owner", (l) => name(l.owner)],
      ["Token", (l) => l.token ?? "–", "number"],
      ["Ends in", (l) => (l.ttl_ms < 0 ? "never" : span(l.ttl_ms)), "number"],
      ["Waiters", (l) => l.waiters, "number optional"],
    ]),

  links: async (text, state) => {
    const listing = await findLinks(text, state.cursor ?? "0");
    const turnTo = (cursor) => () => {
      state.cursor = cursor;
      refresh("links");
    };
    return [
      table(rowsOf(listing), text || state.cursor ? "None so far." : "None yet. LINK.ADD makes one.", [
        ["Key", (l) => el("code", "", name(l.name))],
        ["URL", (l) => name(l.url.replace(/^https:\/\//, ""))],
        ["Visits", (l) => count(l.visits) + (l.max_visits ? ` of ${count(l.max_visits)}` : ""), "number"],
        ["State", (l) => badge(l.state), "optional"],
      ]),
      state.cursor && button("First page", turnTo(undefined)),
      listing.cursor !== "0" && button(text ? "Search on" : "Next page", turnTo(listing.cursor)),
    ];
  },
};

const sectionStates = {};

function refresh(id) {
  const state = (sectionStates[id] ??= {});
  return show(document.querySelector(`#${id} .body`), () => sections[id](state.text ?? "", state));
}

for (const form of document.querySelectorAll("section form")) {
  const id = form.closest("section").id;
  const input = form.querySelector("input");
  input.oninput = () => {
    const text = input.value.trim();
    sectionStates[id] = { text };
    refresh(id);
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (id === "queues" && isJobID(sectionStates[id].text)) location.hash = new URLSearchParams({ job: sectionStates[id].text });
  };
}

// The next round starts only after this one has ended, and a hidden page asks for nothing.
async function repeat(periodMs, work) {
  if (!document.hidden) await work();
  setTimeout(repeat, periodMs, periodMs, work);
}

repeat(1000, refreshVitals);
repeat(3000, refreshDialog);
for (const id of Object.keys(sections)) repeat(3000, () => refresh(id));
