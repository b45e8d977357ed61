// The header, the rate and the clock, which all come from INFO, and the cluster's members.
import { Trend } from "./charts.js";
import { $, el, update } from "./dom.js";
import { bytes, capital, count, counted, span } from "./format.js";
import { facts, quiet, rated, relative, userText } from "./parts.js";
import { ask, NoAnswer } from "./server.js";
import { table } from "./table.js";

const rate = new Trend();
let previous;

function plot(info) {
  const sample = { at: performance.now() / 1000, issued: Number(info.ids_issued) };
  if (previous && sample.issued >= previous.issued) {
    rate.add((sample.issued - previous.issued) / (sample.at - previous.at));
    update($("#rate .figure"), count(Math.round(rate.samples.at(-1).value)));
    update($("#rate .body"), rate.draw("IDs issued each second"));
  }
  previous = sample;
}

const clock = (info) =>
  facts({
    "Steps back": rated(count(info.clock_rollbacks), info.clock_rollbacks === "0"),
    "IDs dated ahead by": rated(span(Number(info.clock_lead_ms)), info.clock_lead_ms < 5000),
    "Left below the ceiling": rated(span(Number(info.ceiling_headroom_ms)), info.ceiling_headroom_ms > 500),
    Layout: el("code", "", info.layout),
    "Usable until": rated(info.last_usable_date.slice(0, 10), info.layout_status === "ok"),
    etcd: info.etcd_status !== "off" && rated(info.etcd_status, info.etcd_status === "ok"),
  });

function health(state, text, problems) {
  $("#health").className = `badge ${state}`;
  update($("#health"), text);
  $("#problems").hidden = problems.length === 0;
  update($("#problems"), problems.join("\n"));
}

function showHealth(info) {
  const parts = {
    IDs: info.generator_status,
    Layout: info.layout_status,
    Filters: info.filters_status,
    etcd: info.etcd_status,
  };
  const problems = Object.entries(parts)
    .filter(([, state]) => state !== "ok" && state !== "off")
    .map((pair) => pair.join(": "));
  if (info.filters_short_of_copies > 0)
    problems.push(`Filters: ${count(info.filters_short_of_copies)} short of copies`);
  if (info.generator_status !== "ok") health("bad", "refusing IDs", problems);
  else if (problems.length > 0) health("warn", "degraded", problems);
  else health("good", "issuing IDs", problems);
}

// refreshVitals returns the failure, if the server does not answer.
export async function refreshVitals() {
  let info;
  try {
    info = Object.fromEntries([...(await ask("info")).matchAll(/^(\w+):(.*)$/gm)].map((match) => match.slice(1)));
  } catch (error) {
    const isSilent = error instanceof NoAnswer;
    health(isSilent ? "bad" : "warn", isSilent ? "unreachable" : "health unknown", [`${capital(error.message)}.`]);
    document.body.classList.add("offline");
    return isSilent ? error : null;
  }
  document.body.classList.remove("offline");
  showHealth(info);
  const uptime = span(Math.max(2, info.uptime_in_seconds) * 1000);
  const about = [
    `node ${info.node_id}`,
    `up ${uptime}`,
    counted(info.connected_clients, "client"),
    bytes(Number(info.used_memory)),
  ];
  update($("#about"), about.join(" · "));
  update($("#links .count"), info.links > 0 && count(info.links));
  update($("#clock .body"), clock(info));
  plot(info);
  return null;
}

export async function refreshSession() {
  const session = await ask("session").catch(() => null); // refreshVitals tells of a server that does not answer.
  if (!session) return;
  document.body.classList.toggle("may-act", !session.refusal);
  update($("#session"), session.refusal ? `${capital(session.refusal)}.` : `acting as ${session.user}`);
}

const nodeColumns = [
  { title: "Node", cell: (n) => [n.node_id, n.self ? quiet(" (this one)") : null] },
  { title: "Address", cell: (n) => n.address },
  { title: "Version", cell: (n) => userText(n.version), kind: "text" },
  {
    title: "Clock offset",
    cell: (n) => rated(span(n.clock_offset_ms), Math.abs(n.clock_offset_ms) <= 1000),
    kind: "number",
  },
  { title: "Ceiling", cell: (n) => relative(n.ceiling_ms), kind: "number" },
];

export async function nodeSection() {
  const { rows, roles } = await ask("nodes");
  const roleColumn = { title: "Role in etcd", cell: (n) => roles[n.folder] ?? "–" };
  return table(
    rows.map((n) => ({ ...n, name: n.node_id })),
    "None.",
    roles ? nodeColumns.toSpliced(2, 0, roleColumn) : nodeColumns,
  );
}
