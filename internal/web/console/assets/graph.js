// Draws jobs or steps from left to right, or on a phone downwards, each after those that it waits for.
import { el, svg } from "./dom.js";
import { clip } from "./format.js";
import { address } from "./parts.js";

const [width, height, gapAcross, gapDown, gutter] = [172, 46, 44, 10, 90];
const phone = matchMedia("(max-width: 720px)");

// depthsOf gives the length of the longest chain that each node waits for.
function depthsOf(nodes) {
  const depths = new Map();
  const byID = new Map(nodes.map((node) => [node.id, node]));
  const depthOf = ({ id, after }) => {
    if (!depths.has(id)) {
      const parents = after.filter((parent) => byID.has(parent)).map((parent) => depthOf(byID.get(parent)));
      depths.set(id, Math.max(-1, ...parents) + 1);
    }
    return depths.get(id);
  };
  nodes.forEach(depthOf);
  return depths;
}

const arrowhead = "m-6 -4l6 4l-6 4";

// A layout gives the place of each node, and the path of an edge.
const across = {
  place(depths) {
    const columnSizes = [];
    return [...depths].map(([id, column]) => {
      const row = columnSizes[column] ?? 0;
      columnSizes[column] = row + 1;
      return [id, { x: 2 + column * (width + gapAcross), y: 2 + row * (height + gapDown) }];
    });
  },
  path(from, to) {
    const [x, y, endY] = [from.x + width, from.y + height / 2, to.y + height / 2];
    const bend = to.x - gapAcross / 2;
    return `M${x} ${y}H${to.x - gapAcross}C${bend} ${y} ${bend} ${endY} ${to.x} ${endY}${arrowhead}`;
  },
};

// A phone has room for one column. The edges are arcs beside it, and a longer one swings wider.
const down = {
  place: (depths) =>
    [...depths].sort(([, a], [, b]) => a - b).map(([id], row) => [id, { x: gutter, y: 2 + row * (height + gapDown) }]),
  path(from, to) {
    const [y, endY] = [from.y + (2 * height) / 3, to.y + height / 3];
    const bend = (2 * gutter * height) / (endY - y + 2 * height);
    return `M${from.x} ${y}C${bend} ${y} ${bend} ${endY} ${to.x} ${endY}${arrowhead}`;
  },
};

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
  const layout = phone.matches ? down : across;
  const places = new Map(layout.place(depthsOf(nodes)));
  const farthest = (axis) => Math.max(...[...places.values()].map((place) => place[axis]));
  const size = { width: farthest("x") + width + 2, height: farthest("y") + height + 2 };
  const edge = (from, to) => svg("path", { d: layout.path(from, to) });
  const edges = nodes.flatMap(({ id, after }) =>
    after.filter((parent) => places.has(parent)).map((parent) => edge(places.get(parent), places.get(id))),
  );
  const boxes = nodes.map((node) => box(node, places.get(node.id)));
  return el("div", { class: "graph", "data-key": "graph" }, svg("svg", size, edges, boxes));
}
