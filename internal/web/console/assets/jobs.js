// The dialog that shows a job, or a queue's jobs in one state. The address's fragment says which.
import { ask, badge, date, el, facts, link, name, note, relative, rowsOf, show, span, table } from "./parts.js";

const dialog = document.querySelector("dialog");
const shownText = 4000;

export const jobLink = (id, text = id) => link(text, { job: id });
const heading = (text) => el("h3", "", text);
const block = (text) => el("pre", "", text.length > shownText ? `${text.slice(0, shownText)}…` : text || "(empty)");

async function job(id) {
  const j = await ask("job", { id });
  if (!j) return note("There is no such job. One that is done is removed after a while.");
  return [
    facts({
      "State": el("span", "", badge(j.state), j.why && ` ${j.why}`),
      "Queue": link(j.queue, { queue: j.queue, state: j.state }),
      "Schedule": j.schedule && `${j.schedule}, for ${date(j.tick_ms)}`,
      "Unique key": j.unique,
      "Created": date(j.created_ms),
      "Due": date(j.due_ms),
      "Lease ends": date(j.lease_end_ms),
      "Finished": date(j.finished_ms),
    }),
    heading("Payload"),
    block(j.payload),
    j.result != null && heading("Result"),
    j.result != null && block(j.result),
    heading(`Attempts: ${j.attempt} of ${j.max_attempts}`),
    table(j.attempts, "None yet.", [
      ["#", (a) => a.attempt],
      ["Outcome", (a) => badge(a.outcome)],
      ["Started", (a) => relative(a.started_ms)],
      ["Took", (a) => (a.ended_ms ? span(a.ended_ms - a.started_ms) : "–"), "optional"],
      ["Token", (a) => a.token, "optional"],
      ["Reason", (a) => el("pre", "", a.reason)],
    ]),
    heading("Parents"),
    table(j.parents, "None.", [["Job", (p) => jobLink(p.id)], ["State", (p) => badge(p.state)]]),
    heading("Children that wait for it"),
    table(j.children, "None.", [["Job", (child) => jobLink(child)]]),
  ];
}

async function jobs(queue, state, cursor) {
  const listing = await ask("jobs", { queue, state, cursor });
  return [
    table(rowsOf(listing), "None.", [
      ["Job", (j) => jobLink(j.name)],
      ["Payload", (j) => name(j.payload.slice(0, 200))],
      ["Attempts", (j) => `${j.attempt} of ${j.max_attempts}`, "optional"],
      ["Due", (j) => relative(j.due_ms), "optional"],
      ["Last reason", (j) => name(j.attempts.at(-1)?.reason ?? j.why ?? ""), "optional"],
    ]),
    listing.cursor !== "0" && el("p", "", link("Next page", { queue, state, cursor: listing.cursor })),
  ];
}

export async function refreshDialog() {
  const wanted = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (!wanted.job && !wanted.queue) return dialog.close();
  await show(dialog.querySelector(".body"), () => (wanted.job ? job(wanted.job) : jobs(wanted.queue, wanted.state, wanted.cursor ?? "0")));
  dialog.querySelector("h2").textContent = wanted.job ? `Job ${wanted.job}` : `${wanted.queue}: ${wanted.state}`;
  if (!dialog.open && location.hash.length > 1) dialog.showModal();
}

addEventListener("hashchange", refreshDialog);
dialog.addEventListener("close", () => history.replaceState(null, "", location.origin + location.pathname));
