// The list of schedules, and the dialog of one.
import { action, command, option, pauseAction, run, toolbar } from "./actions.js";
import { el } from "./dom.js";
import { count, span } from "./format.js";
import { graph } from "./graph.js";
import { jobFields, jobOptions } from "./jobs.js";
import { badge, facts, heading, jobLink, moment, nameLink, note, pausableLink, quiet, relative } from "./parts.js";
import { ask } from "./server.js";
import { wholeTable } from "./table.js";

const runAction = ({ name }) =>
  action({
    label: "Run now",
    perform: command(["CRON.RUN", name], (id) => `Ran ${name}, as job ${id}.`),
  });

const deleteAction = ({ name }) =>
  action({
    label: "Delete",
    title: `Delete the schedule ${name}?`,
    question: "It will be gone for good, unless an application sets it again. Its jobs stay.",
    destroys: true,
    perform: command(["CRON.DEL", name], `Deleted ${name}.`),
  });

const stepLine = /^(\S+)\s+(\S+)\s+([^\s,]+(?:\s*,\s*[^\s,]+)*)\s*(.*)$/;

function stepsIn(text) {
  return text
    .split("\n")
    .filter((line) => line.trim())
    .flatMap((line) => {
      const [, step, queue, after, payload] = line.trim().match(stepLine) ?? [];
      if (!step) throw new Error(`a step needs a name, a queue and what it comes after, which “${line}” lacks`);
      return ["THEN", step, queue, payload, after];
    });
}

export const newScheduleAction = () =>
  action({
    label: "Make a schedule",
    fields: [
      { name: "name", label: "Name", required: true },
      {
        name: "expr",
        label: "When",
        required: true,
        placeholder: "30 2 * * *",
        hint: "a cron expression, or one such as @every 5m",
      },
      { name: "zone", label: "Time zone", type: "text", placeholder: "UTC" },
      { name: "queue", label: "Queue", type: "text", required: true },
      { name: "payload", label: "Payload", lines: 2 },
      ...jobFields,
      {
        name: "steps",
        label: "Further steps",
        lines: 3,
        placeholder: 'clean etl nightly\nload etl nightly,clean {"table": "sales"}',
        hint: "One a line: its name, its queue, what it comes after (the schedule or earlier steps), and any payload.",
      },
    ],
    async perform(form) {
      const name = form.name.trim();
      if ((await ask("schedules")).some((s) => s.name === name)) throw new Error("a schedule has that name already");
      const options = [option("TZ", form.zone), jobOptions(form), stepsIn(form.steps)].flat();
      await run("CRON.SET", name, form.expr.trim(), form.queue.trim(), form.payload, options);
      return `Made ${name}.`;
    },
  });

const when = (s) => [
  el("code", "", s.expr),
  " ",
  quiet([s.dialect, s.tz !== "UTC" && s.tz].filter(Boolean).join(", ")),
];

const columns = [
  { title: "Name", sort: "name", cell: (s) => pausableLink(s, "schedule") },
  { title: "When", cell: when, kind: "text" },
  {
    title: "Queue",
    sort: "queue",
    kind: "text",
    cell: (s) => [nameLink(s.queue, { queue: s.queue }), s.then.length > 0 && quiet(` (${s.then.length + 1} steps)`)],
  },
  {
    title: "Last",
    sort: "last_ms",
    cell: (s) => (s.last_job ? jobLink(s.last_job, s.last_ms ? relative(s.last_ms) : "by hand") : "–"),
    kind: "number",
  },
  { title: "Next", sort: "next", cell: (s) => (s.paused ? "–" : relative(s.next_ms)), kind: "number" },
  { title: "", cell: (s) => [runAction(s), pauseAction("CRON", s)], kind: "actions" },
];

export async function scheduleSection(panel) {
  const schedules = (await ask("schedules")).map((s) => ({ ...s, next: (!s.paused && s.next_ms) || Infinity }));
  return wholeTable(schedules, "None yet. CRON.SET makes one.", columns, panel);
}

async function nodeOf({ step, queue, after, last_job: id }) {
  const job = id && (await ask("graph", { id, count: 1 })).rows[0].info;
  const info = (job?.step ?? job?.schedule) === step ? job : null; // The steps may have changed since.
  return {
    id: step,
    after,
    title: step,
    state: info?.state,
    job: info?.id,
    detail: info ? `${info.state} · ${queue}` : queue,
  };
}

export async function scheduleDialog(panel) {
  const s = (await ask("schedules")).find(({ name }) => name === panel.state.schedule);
  if (!s) return note("There is no such schedule.");
  const steps = [{ step: s.name, queue: s.queue, after: [], last_job: s.last_job }, ...s.then];
  return [
    toolbar(runAction(s), pauseAction("CRON", s), deleteAction(s)),
    facts({
      When: when(s),
      Queue: nameLink(s.queue, { queue: s.queue }),
      "Last tick": moment(s.last_ms),
      "Next tick": s.paused ? badge("paused") : (moment(s.next_ms) ?? "never"),
      "Missed ticks": s.misfire,
      Overlap: s.overlap,
      Skips: count(s.skips),
      Priority: s.priority > 0 && s.priority,
      Timeout: s.timeout_ms && span(s.timeout_ms),
    }),
    heading(s.last_job ? "The last run" : "Steps"),
    graph(await Promise.all(steps.map(nodeOf))),
  ];
}
