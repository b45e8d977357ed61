// Builds elements, and brings those on the page up to date. Text from the server only ever becomes text nodes.

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (name === "onclick") element.onclick = value;
    else if (value != null && value !== false && value !== "") element.setAttribute(name, value);
  }
  for (const child of present(children)) element.append(child);
  return element;
}

// The attributes are an object, or else the class.
export const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const $ = (selector) => document.querySelector(selector);

// An element with a data-key stays the same element wherever it moves, so the focus never passes to another row.
const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function updateNode(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name); // The user opens a <details>.
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  old.onclick = fresh.onclick;
  updateChildren(old, [...fresh.childNodes]);
  return old;
}

function updateChildren(parent, freshNodes) {
  const unused = Map.groupBy(parent.childNodes, identity);
  const wanted = freshNodes.map((fresh) => {
    const old = unused.get(identity(fresh))?.shift();
    return old ? updateNode(old, fresh) : fresh;
  });
  for (const old of [...unused.values()].flat()) old.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// update changes only what differs, which keeps the focus, any selection and each scroll position.
export function update(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  updateChildren(parent, [...el("div", "", children).childNodes]);
  if (focused && focused !== document.activeElement)
    (focused.isConnected ? focused : parent).focus({ preventScroll: true });
}
