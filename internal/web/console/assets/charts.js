// Charts. Each is drawn in a box of 100 by 100, which is stretched to fit.
import { el, svg } from "./dom.js";
import { count } from "./format.js";

const keptSeconds = 120;

function roundUp(values) {
  const peak = Math.max(10, ...values);
  const step = 10 ** Math.floor(Math.log10(peak));
  return Math.ceil(peak / step) * step;
}

function chart(label, marks, top, [start, end]) {
  const box = { class: "chart", role: "img", "aria-label": label, viewBox: "0 0 100 100", preserveAspectRatio: "none" };
  return el(
    "figure",
    "",
    el("div", "axis", count(top)),
    svg("svg", box, svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }), marks),
    el("div", "axis", el("span", "", start), el("span", "", end)),
  );
}

// A Trend is the values that a figure has had while the page watched.
export class Trend {
  samples = [];

  add(value) {
    const at = performance.now() / 1000;
    this.samples = [...this.samples.filter((sample) => sample.at >= at - keptSeconds), { at, value }];
  }

  // slope is the change for each second, over about the last so many.
  slope(seconds) {
    const last = this.samples.at(-1);
    const first = this.samples.find(({ at }) => at >= last.at - seconds);
    return last.at - first.at < 1 ? 0 : (last.value - first.value) / (last.at - first.at);
  }

  draw(label) {
    const [first, last] = [this.samples[0], this.samples.at(-1)];
    const top = roundUp(this.samples.map(({ value }) => value));
    const seconds = Math.max(20, last.at - first.at);
    const x = (at) => 100 * (1 - (last.at - at) / seconds);
    const line = `M${this.samples.map(({ at, value }) => `${x(at)} ${100 - (100 * value) / top}`).join("L")}`;
    const marks = [
      svg("path", { class: "area", d: `${line}V100H${x(first.at)}Z` }),
      svg("path", { class: "line", d: line }),
    ];
    return chart(label, marks, top, [`${Math.round(seconds)} s ago`, "now"]);
  }
}

// Each bar is a name and a value.
export function barChart(label, bars) {
  const top = roundUp(bars.map(([, value]) => value));
  const width = 100 / bars.length;
  const marks = bars.map(([name, value], i) => {
    const height = value && Math.max(1.5, (100 * value) / top);
    const box = { x: (i + 0.1) * width, y: 100 - height, width: 0.8 * width, height };
    return value > 0 && svg("rect", box, svg("title", "", `${name}: ${count(value)}`));
  });
  return chart(label, marks, top, [bars[0][0], bars.at(-1)[0]]);
}
