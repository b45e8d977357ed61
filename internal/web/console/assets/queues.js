// The list of queues, and the dialog of one, which says why it is late.
import { action, command, pauseAction, toolbar } from "./actions.js";
import { Trend } from "./charts.js";
import { el } from "./dom.js";
import { capital, clip, count, counted, span } from "./format.js";
import { addJobAction, jobColumns } from "./jobs.js";
import { heading, jobLink, link, note, pausableLink, quiet, rated } from "./parts.js";
import { ask, entriesOf, rowsOf } from "./server.js";
import { cursorPager, table, wholeTable } from "./table.js";

const states = ["waiting", "running", "blocked", "dead", "cancelled", "done"];
// A queue is explained once it is a little late, and marked once it is very late.
const [lateMs, veryLateMs] = [2000, 60000];
const trendSeconds = 5;

export const isJobID = (text) => /^\d{12,}$/.test(text);

function stateCell(queue, state) {
  if (!queue[state]) return quiet("0");
  return link(count(queue[state]), { queue: queue.name, state }, { class: state === "dead" && state });
}

const columns = [
  { title: "Queue", sort: "name", cell: (q) => pausableLink(q, "queue") },
  ...states.map((state) => ({ title: capital(state), sort: state, cell: (q) => stateCell(q, state), kind: "number" })),
  {
    title: "Late by",
    sort: "late_ms",
    cell: (q) => rated(q.late_ms ? span(q.late_ms) : "–", q.late_ms < veryLateMs),
    kind: "number",
  },
  { title: "", cell: (q) => pauseAction("JOB", q), kind: "actions" },
];

export async function queueSection(panel) {
  const queues = entriesOf((await ask("queues")).queues).map(([name, q]) => ({ ...q, name, urgency: q.dead }));
  const { search } = panel.state;
  return [
    isJobID(search) && el("p", "", jobLink(search, `Open job ${search}`)),
    wholeTable(queues, "None yet. JOB.ADD makes one.", columns, panel),
  ];
}

// growth is how many more jobs wait each second. Quick jobs are seldom seen running, but they are seen to end.
function explainLateness(queue, { waiting, ended }) {
  const [growth, isWorking] = [waiting.slope(trendSeconds), queue.running > 0 || ended.slope(trendSeconds) > 0];
  const late = `A job has been due for ${span(queue.late_ms)}`;
  if (queue.paused) return `It is paused, so workers get no jobs.${queue.late_ms ? ` ${late}.` : ""}`;
  if (queue.late_ms < lateMs) return null;
  if (growth < 0) return `${late}. It is draining, and will be empty in ${span((-1000 * queue.waiting) / growth)}.`;
  if (!isWorking) return `${late}, and none is running. No worker seems to be claiming from this queue.`;
  const pace = growth > 0 ? "Jobs arrive faster than they end" : "The workers are busy or stuck";
  return `${late}, with ${count(queue.running)} running. ${pace}: look at those, or add workers.`;
}

function explainDeaths(queue, someDead) {
  const reasonOf = (job) => String(job.attempts?.at(-1)?.reason ?? job.why ?? job.error);
  const [commonest] = [...Map.groupBy(someDead, reasonOf)].sort(([, a], [, b]) => b.length - a.length);
  const sample = commonest && ` For ${commonest[1].length} of the first ${someDead.length}, the last reason is: `;
  return [
    `${counted(queue.dead, "job")} ran out of attempts.`,
    commonest && [sample, el("bdi", "reason", clip(commonest[0], 200))],
  ];
}

function diagnosis(queue, trends, someDead) {
  const findings = [
    explainLateness(queue, trends),
    queue.dead > 0 && explainDeaths(queue, someDead),
    queue.blocked > 0 && `${counted(queue.blocked, "job")} cannot start until others are done.`,
  ].filter(Boolean);
  const allClear = queue.waiting + queue.running === 0 ? "Nothing is waiting or running." : "It is on time.";
  return el(
    "ul",
    findings.length > 0 ? "diagnosis" : "diagnosis fine",
    (findings.length > 0 ? findings : [allClear]).map((finding) => el("li", "", finding)),
  );
}

function queueActions(queue, state) {
  const { name } = queue;
  return toolbar(
    pauseAction("JOB", queue),
    queue.dead > 0 &&
      action({
        label: "Retry all dead",
        title: `Retry the dead jobs of ${name}?`,
        question: `There are ${count(queue.dead)} now. Each becomes due at once, with all its attempts.`,
        perform: command(["JOB.RETRYALL", name], (n) => `Retried ${counted(n, "job")}.`),
      }),
    addJobAction(name),
    queue[state] > 0 &&
      action({
        label: `Purge ${state}`,
        title: `Purge the ${state} jobs of ${name}?`,
        question:
          `It has ${counted(queue[state], "such job")} now. ` +
          "They will be gone for good, except any that a blocked job waits for.",
        destroys: true,
        perform: command(["JOB.PURGE", name, state], (n) => {
          const hint = n < queue[state] ? " If some are left, first purge the blocked jobs that wait for them." : "";
          return `Purged ${counted(n, "job")}.${hint}`;
        }),
      }),
  );
}

// The trends outlast a change of tab, and a look at one of the queue's jobs.
let watched = {};

export async function queueDialog(panel) {
  const { queue: name, state = "waiting", cursors } = panel.state;
  const [counts, listing] = await Promise.all([
    ask("queue", { queue: name }),
    ask("jobs", { queue: name, state, cursor: cursors?.at(-1) }),
  ]);
  const queue = { ...counts, name };
  const someDead = queue.dead > 0 ? rowsOf(await ask("jobs", { queue: name, state: "dead" })) : [];
  if (watched.name !== name) watched = { name, waiting: new Trend(), ended: new Trend() };
  watched.waiting.add(queue.waiting);
  watched.ended.add(queue.done + queue.dead);
  const tab = (each) =>
    link(
      [capital(each), " ", el("b", queue[each] > 0 ? each : "", count(queue[each]))],
      { queue: name, state: each },
      { "aria-current": each === state },
    );
  return [
    queueActions(queue, state),
    diagnosis(queue, watched, someDead),
    heading("Waiting jobs"),
    watched.waiting.draw("The number of waiting jobs"),
    el("nav", { class: "tabs", "aria-label": "States" }, states.map(tab)),
    table(rowsOf(listing), `No job is ${state}${cursors?.length ? " from here on" : ""}.`, jobColumns),
    cursorPager(listing.cursor, counted(queue[state], "job"), panel),
    listing.rows.length > 0 && note("Open a job for the whole of its payload and its reasons."),
  ];
}
