// Requests to the server.

const viewTimeoutMs = 7000;

// Bytes that are not UTF-8 are shown as redis-cli shows them, and are sent back as they came.
class Bytes extends String {
  constructor(encoded) {
    const spell = (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`;
    super(atob(encoded.$base64).replace(/[^ -~]/g, spell));
    this.toJSON = () => encoded;
  }
}

// NoAnswer is a failure after which an action may or may not have been done.
export class NoAnswer extends Error {}

async function request(path, options) {
  // Built from the origin, since fetch refuses a base that has a password in it.
  const url = new URL(`status/${path}`, location.origin + location.pathname);
  let response, body;
  try {
    response = await fetch(url, options);
    body = await response.text();
  } catch {
    throw new NoAnswer("the server does not answer");
  }
  if (response.status >= 500) throw new NoAnswer(`the server does not answer (HTTP ${response.status})`);
  if (!response.ok) throw new Error(body.trim());
  const { data, error, code } = JSON.parse(body, (_, value) =>
    value?.$base64 === undefined ? value : new Bytes(value),
  );
  if (error) throw code === "UNCERTAIN" ? new NoAnswer(error) : new Error(error);
  return data;
}

export function ask(view, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return request(`${view}?${new URLSearchParams(given)}`, { signal: AbortSignal.timeout(viewTimeoutMs) });
}

export const send = (words) =>
  request("act", { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(words) });

// A key that could pass for the tag of bytes comes in base64 itself.
function keyOf(key) {
  const [, encoded] = key.match(/^\$base64:(.*)/) ?? [];
  return encoded ? new TextDecoder().decode(Uint8Array.from(atob(encoded), (byte) => byte.charCodeAt(0))) : key;
}

export const entriesOf = (map) => Object.entries(map).map(([key, value]) => [keyOf(key), value]);

// rowsOf flattens a listing, and drops what has gone since it was named.
export const rowsOf = (listing) =>
  listing.rows.filter((row) => row.info || row.error).map((row) => ({ ...row.info, name: row.name, error: row.error }));
