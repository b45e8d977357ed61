// Joins the sections and the dialog to the page, and keeps them fresh.
import { $ } from "./dom.js";
import { capital } from "./format.js";
import { idSection } from "./ids.js";
import { addJobAction, jobDialog } from "./jobs.js";
import { filterSection, lockSection, sequenceSection } from "./keys.js";
import { linkDialog, linkSection, newLinkAction } from "./links.js";
import { Panel, repeat } from "./panel.js";
import { address } from "./parts.js";
import { isJobID, queueDialog, queueSection } from "./queues.js";
import { newScheduleAction, scheduleDialog, scheduleSection } from "./schedules.js";
import { nodeSection, refreshSession, refreshVitals } from "./vitals.js";

const highest = (sort) => ({ sort, order: "descending" });
const sections = {
  nodes: { draw: nodeSection },
  id: { draw: idSection },
  queues: { draw: queueSection, state: highest("late_ms"), action: addJobAction() },
  schedules: { draw: scheduleSection, state: { sort: "name", order: "ascending" }, action: newScheduleAction() },
  links: { draw: linkSection, action: newLinkAction() },
  filters: { draw: filterSection, state: highest("full") },
  sequences: { draw: sequenceSection, state: highest("used") },
  locks: { draw: lockSection, state: highest("ends") },
};
const dialogs = { job: jobDialog, queue: queueDialog, schedule: scheduleDialog, link: linkDialog };

// A section's form holds what is searched for. A change to it goes back to the first page.
function startSection([id, { draw, state, action }]) {
  const panel = new Panel($(`#${id}`), draw, state);
  const form = $(`#${id} form`);
  if (action) form.after(action);
  if (form) {
    form.oninput = () => {
      const values = [...new FormData(form)].map(([name, value]) => [name, value.trim()]);
      panel.change({ ...Object.fromEntries(values), offset: 0, cursors: [], searchedTo: null });
    };
    form.onsubmit = (event) => event.preventDefault();
  }
  repeat(3000, () => panel.refresh());
  return panel;
}

const panels = Object.entries(sections).map(startSection);

$("#queues form").addEventListener("submit", ({ target }) => {
  const text = target.elements.search.value.trim();
  if (isJobID(text)) location.hash = address({ job: text });
});

// The address's fragment says what the dialog shows, so that it can be shared, and Back works.
const dialog = $("#detail");
const detail = new Panel(dialog, () => null);
const refreshDetail = () => dialog.open && detail.refresh();

function followAddress() {
  const wanted = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const kind = Object.keys(dialogs).find((kind) => wanted[kind]);
  if (!kind) return dialog.close();
  const title = `${capital(kind)} ${wanted[kind]}`;
  if (dialog.open && title === $("#detail-title").textContent)
    return detail.change({ state: wanted.state, cursors: [] });
  $("#detail-title").textContent = title;
  detail.reset(dialogs[kind], { [kind]: wanted[kind], state: wanted.state });
  if (!dialog.open) dialog.showModal();
  return detail.refresh();
}

// The event comes a moment after the closing, by when the address may name something else to show.
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  document.body.append($("#message"));
  const shown = new URLSearchParams(location.hash.slice(1));
  const isLeftOver = Object.keys(dialogs).some((kind) => shown.has(kind) && shown.get(kind) === detail.state[kind]);
  if (isLeftOver) history.replaceState(null, "", location.origin + location.pathname);
  detail.reset(() => null, {});
});
addEventListener("hashchange", followAddress);
addEventListener("changed", () => [refreshDetail(), panels.map((panel) => panel.refresh())]);

// A panel may be resting, so the quickest request speaks for them all when the server goes, and when it comes back.
let wasSilent = false;
async function watchServer() {
  const failure = await refreshVitals();
  if (failure) [detail, ...panels].forEach((panel) => panel.markStale(failure.message));
  else if (wasSilent) dispatchEvent(new Event("changed"));
  wasSilent = failure !== null;
}

followAddress();
repeat(1000, watchServer, 0);
repeat(1000, refreshDetail);
repeat(10000, refreshSession);
