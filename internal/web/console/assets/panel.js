// A panel is a section or the dialog: a part of the page that is drawn again and again from the server's answers.
import { el, update } from "./dom.js";
import { capital } from "./format.js";

const longestRestMs = 30000;

// The next round starts only after this one has ended, and a hidden page asks for nothing.
// Slow work, such as a search of many links, rests for longer.
export async function repeat(periodMs, work, restFactor = 5) {
  const began = performance.now();
  if (!document.hidden) await work();
  const restMs = Math.min(longestRestMs, restFactor * (performance.now() - began));
  setTimeout(repeat, Math.max(periodMs, restMs), periodMs, work, restFactor);
}

export class Panel {
  #turn = 0;
  #drawnTurn = 0;
  #answeredAt;

  // draw is given the panel, and returns its content.
  constructor(root, draw, state = {}) {
    this.root = root;
    this.body = el("div", { class: "body", tabindex: -1 });
    this.warning = el("p", { class: "problem stale-note", role: "alert" });
    root.append(this.warning, this.body);
    this.reset(draw, state);
  }

  // reset starts on another subject.
  reset(draw, state) {
    Object.assign(this, { draw, state });
    this.#drawnTurn = ++this.#turn;
    this.#answeredAt = undefined;
    this.#warn("");
    update(this.body);
  }

  change(changes) {
    this.state = { ...this.state, ...changes };
    this.#drawnTurn = ++this.#turn; // An answer that is on its way is for the old state.
    return this.refresh();
  }

  async refresh() {
    const turn = ++this.#turn;
    const [outcome] = await Promise.allSettled([this.draw(this)]);
    if (turn < this.#drawnTurn) return;
    this.#drawnTurn = turn;
    if (outcome.status === "rejected") return this.markStale(outcome.reason.message);
    this.#answeredAt = new Date();
    this.#warn("");
    update(this.body, outcome.value);
  }

  markStale(reason) {
    const since = this.#answeredAt && ` This is stale: it is from ${this.#answeredAt.toLocaleTimeString()}.`;
    this.#warn(`${capital(reason)}.${since ?? ""}`);
  }

  #warn(text) {
    update(this.warning, text || null);
    this.root.classList.toggle("stale", text !== "");
  }
}
