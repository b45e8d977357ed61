// The dialog of one job, and what can be done to jobs.
import { action, command, milliseconds, option, run, toolbar } from "./actions.js";
import { el } from "./dom.js";
import { bytes, count, counted, date, span } from "./format.js";
import { graph } from "./graph.js";
import { badge, button, facts, heading, jobLink, link, moment, note, relative, userText } from "./parts.js";
import { ask } from "./server.js";
import { table } from "./table.js";

const [graphStep, largestGraph, childrenNamed] = [30, 1000, 100];

export const jobFields = [
  { name: "priority", label: "Priority", type: "number", min: 0, max: 100, hint: "0 to 100; higher goes first" },
  { name: "timeout", label: "Timeout, in seconds", type: "number", min: 0.001, step: "any", hint: "of each attempt" },
  { name: "attempts", label: "Attempts", type: "number", min: 1, placeholder: "3" },
];

export const jobOptions = ({ priority, timeout, attempts }) =>
  [option("PRIORITY", priority), option("TIMEOUT", milliseconds(timeout)), option("ATTEMPTS", attempts)].flat();

export const addJobAction = (queue) =>
  action({
    label: "Add a job",
    fields: [
      { name: "queue", label: "Queue", required: true, value: queue },
      { name: "payload", label: "Payload", lines: 4 },
      ...jobFields,
      { name: "delay", label: "Delay, in seconds", type: "number", min: 0, step: "any" },
    ],
    async perform(form) {
      const delay = option("DELAY", milliseconds(form.delay));
      return `Added job ${await run("JOB.ADD", form.queue.trim(), form.payload, delay, jobOptions(form))}.`;
    },
  });

export function jobActions({ id, state }) {
  const worker = state === "running" ? " Its worker is told to stop." : "";
  return [
    ["dead", "cancelled"].includes(state) &&
      action({
        label: "Retry",
        perform: command(["JOB.RETRY", id], `Job ${id} will run again.`),
      }),
    ["blocked", "waiting", "running"].includes(state) &&
      action({
        label: "Cancel",
        submit: "Cancel the job",
        title: `Cancel job ${id}?`,
        question: `It will not run unless you retry it, nor will the jobs that wait for it.${worker}`,
        destroys: true,
        perform: command(["JOB.CANCEL", id], (did) => (did ? `Cancelled job ${id}.` : `Job ${id} had ended already.`)),
      }),
    action({
      label: "Delete",
      title: `Delete job ${id}?`,
      question: `Its payload and its history will be gone for good.${worker}`,
      destroys: true,
      perform: command(["JOB.DEL", id], (did) => (did ? `Deleted job ${id}.` : `Job ${id} had gone already.`)),
    }),
  ];
}

function longText(title, text, size, panel) {
  const showAll = button(`Show all ${bytes(size ?? 0)}`, () => panel.change({ whole: true }));
  return (
    text != null &&
    el(
      "div",
      { "data-key": title },
      heading(title),
      el("pre", { tabindex: 0, role: "group", "aria-label": title }, text.length > 0 ? text : "(empty)"),
      size && note(`This is only the start of ${count(size)} bytes. `, showAll),
    )
  );
}

// A parent that has been removed, or that the user may not see, is known only by what its children say.
function nodesOf(rows, current) {
  const parentStates = new Map(rows.flatMap(({ info }) => info?.parents ?? []).map(({ id, state }) => [id, state]));
  return rows
    .toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))
    .map(({ name: id, info }) => {
      const state = info?.state ?? parentStates.get(id) ?? "unknown";
      return {
        id,
        state,
        job: info && id,
        isCurrent: id === current,
        after: info?.parents.map((parent) => parent.id) ?? [],
        title: info ? (info.step ?? info.schedule ?? info.queue) : "not shown",
        detail: `${state} · …${id.slice(-8)}`,
      };
    });
}

async function graphOf(job, panel) {
  if (job.parents.length + job.children.length === 0) return null;
  const { nodes = graphStep } = panel.state;
  const { rows, more } = await ask("graph", { id: job.id, count: nodes });
  const showMore = nodes < largestGraph && button("Show more", () => panel.change({ nodes: 3 * nodes }));
  return el(
    "div",
    { "data-key": "relatives" },
    heading("Graph"),
    graph(nodesOf(rows, job.id)),
    more > 0 &&
      note(
        `These are the nearest ${counted(rows.length, "job")}, of at least ${count(rows.length + more)}. `,
        showMore,
      ),
    job.children.length >= childrenNamed &&
      note(`A job names only its first ${childrenNamed} children. The rest are among their queues' blocked jobs.`),
  );
}

const attemptColumns = [
  { title: "Attempt", cell: (a) => a.attempt },
  { title: "Outcome", cell: (a) => badge(a.outcome) },
  { title: "Started", cell: (a) => relative(a.started_ms) },
  { title: "Took", cell: (a) => (a.ended_ms ? span(a.ended_ms - a.started_ms) : "–") },
  { title: "Token", cell: (a) => a.token },
  { title: "Reason", cell: (a) => userText(a.reason ?? "–"), kind: "text" },
];

export async function jobDialog(panel) {
  const job = await ask("job", { id: panel.state.job, whole: panel.state.whole });
  if (!job) return note("There is no such job. One that is done is removed after a while.");
  const origin = job.tick_ms ? `, for ${date(job.tick_ms)}` : ", run by hand";
  return [
    toolbar(jobActions(job)),
    facts({
      State: [badge(job.state), job.why && ` ${job.why}`],
      Queue: link(job.queue, { queue: job.queue, state: job.state }),
      Schedule: job.schedule && [link(job.schedule, { schedule: job.schedule }), origin],
      Step: job.step,
      "Unique key": job.unique,
      Priority: job.priority > 0 && job.priority,
      Timeout: job.timeout_ms && span(job.timeout_ms),
      Created: moment(job.created_ms),
      Due: moment(job.due_ms),
      "Lease ends": moment(job.lease_end_ms),
      Finished: moment(job.finished_ms),
    }),
    await graphOf(job, panel),
    longText("Payload", job.payload, job.payload_bytes, panel),
    longText("Result", job.result, job.result_bytes, panel),
    heading(`Attempts: ${job.attempt} of ${job.max_attempts}`),
    table(job.attempts.map((a) => ({ ...a, name: a.attempt })).reverse(), "None yet.", attemptColumns),
    job.attempts.length < job.attempt && note(`The server keeps only the last ${job.attempts.length}.`),
  ];
}

export const jobColumns = [
  { title: "Job", cell: (job) => jobLink(job.name) },
  { title: "Payload", cell: (job) => el("bdi", "clipped", job.payload), kind: "text" },
  { title: "Priority", cell: (job) => job.priority, kind: "number" },
  { title: "Attempts", cell: (job) => `${job.attempt} of ${job.max_attempts}`, kind: "number" },
  { title: "Due", cell: (job) => relative(job.due_ms), kind: "number" },
  {
    title: "Last reason",
    cell: (job) => el("bdi", "clipped", job.attempts.at(-1)?.reason ?? job.why ?? "–"),
    kind: "text",
  },
  { title: "", cell: jobActions, kind: "actions" },
];
