// The header, the plot and the clock, which all come from INFO.
import { ask, bytes, count, el, facts, show, span } from "./parts.js";

const plotSeconds = 120;
const $ = (selector) => document.querySelector(selector);
let samples = [];
let previous;

function plot(info) {
  const sample = { at: performance.now() / 1000, issued: Number(info.ids_issued) };
  if (previous && sample.issued >= previous.issued) {
    samples.push({ at: sample.at, rate: (sample.issued - previous.issued) / (sample.at - previous.at) });
  }
  previous = sample;
  samples = samples.filter(({ at }) => at >= sample.at - plotSeconds);
  if (samples.length === 0) return;

  const peak = Math.max(10, ...samples.map(({ rate }) => rate));
  const step = 10 ** Math.floor(Math.log10(peak));
  const top = Math.ceil(peak / step) * step;
  const shown = Math.max(20, sample.at - samples[0].at);
  const x = (at) => plotSeconds * (1 - (sample.at - at) / shown);
  const line = `M${samples.map(({ at, rate }) => `${x(at)} ${100 - (100 * rate) / top}`).join("L")}`;
  $("#rate .line").setAttribute("d", line);
  $("#rate .area").setAttribute("d", `${line}V100H${x(samples[0].at)}Z`);
  $("#rate .figure").textContent = count(Math.round(samples.at(-1).rate));
  $("#rate .scale").textContent = `the last ${Math.round(shown)} s; the top line is ${count(top)}`;
}

function clock(info) {
  const rated = (text, isFine) => el("span", isFine ? "" : "warn", text);
  return facts({
    "Steps back": rated(count(info.clock_rollbacks), info.clock_rollbacks === "0"),
    "IDs dated ahead by": rated(span(Number(info.clock_lead_ms)), info.clock_lead_ms < 5000),
    "Left below the ceiling": rated(span(Number(info.ceiling_headroom_ms)), info.ceiling_headroom_ms > 500),
    "Layout": el("code", "", info.layout),
    "Usable until": rated(info.last_usable_date.slice(0, 10), info.layout_status === "ok"),
    "etcd": info.etcd_status === "off" ? null : rated(info.etcd_status, info.etcd_status === "ok"),
  });
}

function health(state, text, problems) {
  Object.assign($("#health"), { className: `badge ${state}`, textContent: text });
  Object.assign($("#problems"), { hidden: problems.length === 0, textContent: problems.join("\n") });
}

export async function refreshVitals() {
  let info;
  try {
    info = Object.fromEntries([...(await ask("info")).matchAll(/^(\w+):(.*)$/gm)].map((match) => match.slice(1)));
  } catch (error) {
    health("bad", "unreachable", [`The server does not answer: ${error.message}`]);
  }
  document.body.classList.toggle("offline", !info);
  if (!info) return;

  const parts = { IDs: info.generator_status, Layout: info.layout_status, Filters: info.filters_status, etcd: info.etcd_status };
  const problems = Object.entries(parts).filter(([, state]) => state !== "ok" && state !== "off").map((pair) => pair.join(": "));
  if (info.generator_status !== "ok") health("bad", "refusing IDs", problems);
  else health(problems.length ? "warn" : "good", problems.length ? "degraded" : "issuing IDs", problems);

  const clients = `${count(info.connected_clients)} ${info.connected_clients === "1" ? "client" : "clients"}`;
  $("#about").textContent = [`node ${info.node_id}`, `up ${span(Math.max(2, info.uptime_in_seconds) * 1000)}`, clients, bytes(Number(info.used_memory))].join(" · ");
  $("#links .count").textContent = info.links === "0" ? "" : count(info.links);
  plot(info);
  await show($("#clock .body"), () => clock(info));
}
