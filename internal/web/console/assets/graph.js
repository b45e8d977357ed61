// Draws jobs or steps from left to right, each after those that it waits for.
import { el, svg } from "./dom.js";
import { clip } from "./format.js";
import { address } from "./parts.js";

const [width, height, gapAcross, gapDown] = [172, 46, 44, 10];

function place(nodes) {
  const places = new Map();
  const byID = new Map(nodes.map((node) => [node.id, node]));
  const columnSizes = [];
  const placeOf = (node) => {
    if (!places.has(node.id)) {
      const parents = node.after.filter((id) => byID.has(id)).map((id) => placeOf(byID.get(id)));
      const column = Math.max(-1, ...parents.map((parent) => parent.column)) + 1;
      const row = columnSizes[column] ?? 0;
      columnSizes[column] = row + 1;
      places.set(node.id, { column, x: 2 + column * (width + gapAcross), y: 2 + row * (height + gapDown) });
    }
    return places.get(node.id);
  };
  nodes.forEach(placeOf);
  const size = {
    width: columnSizes.length * (width + gapAcross) - gapAcross + 4,
    height: Math.max(...columnSizes) * (height + gapDown) - gapDown + 4,
  };
  return { places, size };
}

function edge(from, to) {
  const [x, y, endY] = [from.x + width, from.y + height / 2, to.y + height / 2];
  const bend = to.x - gapAcross / 2;
  return svg("path", {
    d: `M${x} ${y}H${to.x - gapAcross}C${bend} ${y} ${bend} ${endY} ${to.x} ${endY}m-6 -4l6 4l-6 4`,
  });
}

function box({ id, title, detail, state, job, isCurrent }, { x, y }) {
  const attributes = {
    class: `node ${state ?? ""}`,
    "data-key": id,
    href: job && address({ job }),
    "aria-current": isCurrent,
  };
  return svg(
    job ? "a" : "g",
    attributes,
    svg("title", "", `${title}: ${detail}`),
    svg("rect", { x, y, width, height, rx: 7 }),
    svg("text", { x: x + 10, y: y + 19, class: "title" }, clip(title, 19)),
    svg("text", { x: x + 10, y: y + 36 }, clip(detail, 22)),
  );
}

// A node has an id, the ids that it comes after, a title and a detail. It may have a state, and a job to lead to.
export function graph(nodes) {
  const { places, size } = place(nodes);
  const edges = nodes.flatMap(({ id, after }) =>
    after.filter((parent) => places.has(parent)).map((parent) => edge(places.get(parent), places.get(id))),
  );
  const boxes = nodes.map((node) => box(node, places.get(node.id)));
  return el("div", { class: "graph", "data-key": "graph" }, svg("svg", size, edges, boxes));
}
