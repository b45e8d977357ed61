// Numbers and times, in words.

export const count = (n) => BigInt(n).toLocaleString();
export const counted = (n, noun) => `${count(n)} ${noun}${Number(n) === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const clip = (text, longest) => (text.length > longest ? `${text.slice(0, longest).toWellFormed()}…` : text);
export const date = (ms) => ms && `${new Date(ms).toISOString().replace("T", " ").replace("Z", "")} UTC`;

const units = [
  ["d", 864e5],
  ["h", 36e5],
  ["min", 6e4],
  ["s", 1e3],
];

export function span(ms) {
  const [unit, size] = units.find(([, size]) => Math.abs(ms) >= 2 * size) ?? ["ms", 1];
  return `${Math.round(ms / size)} ${unit}`;
}

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(n, 1)) / 3));
  return `${+(n / 1000 ** power).toPrecision(3)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function percent(share) {
  if (share > 0 && share < 1e-6) return "< 0.0001%";
  return `${+(100 * share).toPrecision(share < 0.1 ? 2 : 3)}%`;
}
