// Takes an ID apart, and says how it was read, since an ID does not tell its layout or its format.
import { el } from "./dom.js";
import { capital, date } from "./format.js";
import { facts, note } from "./parts.js";
import { ask, NoAnswer } from "./server.js";

const formats = { DEC: "decimal", HEX: "hexadecimal", BASE62: "base 62" };
const dayMs = 864e5;

// formatsOf lists those that a text may be in, the likeliest first.
// The server pads hexadecimal to 16 digits, and base 62 to 11.
function formatsOf(text) {
  const fits = [
    ["DEC", /^([1-9]\d{0,19}|0)$/],
    ["HEX", /^(0x[\da-f]{1,16}|[\da-f]{16})$/i],
    ["BASE62", /^[\da-z]{11}$/i],
  ].filter(([, pattern]) => pattern.test(text));
  const unpadded = [
    ["DEC", /^\d{1,20}$/],
    ["HEX", /^[\da-f]{1,15}$/i],
    ["BASE62", /^[\da-z]{1,10}$/i],
  ];
  return (fits.length > 0 ? fits : unpadded.filter(([, pattern]) => pattern.test(text))).map(([format]) => format);
}

function kindOf(id) {
  if (id.prefix !== undefined) return "a TypeID";
  return id.version === undefined ? "a ULID" : `a UUID of version ${id.version}`;
}

async function decode({ id: text, format: chosen, layout, epoch }) {
  const [format, ...others] = chosen ? [chosen] : formatsOf(text);
  const isNumber = format in formats;
  const id = await ask("id", { id: text, format, ...(isNumber && { layout, epoch }) });
  const layoutName = `${layout || "this server's"}${epoch ? `, from ${epoch}` : ""}`;
  return [
    facts({
      Time: date(id.unix_ms),
      "Read as": isNumber ? formats[format] : kindOf(id),
      Layout: isNumber && layoutName,
      Decimal: isNumber && format !== "DEC" && id.id,
      Node: id.node,
      Shard: id.shard,
      Sequence: id.seq,
      Prefix: id.prefix || null,
      UUID: id.uuid,
    }),
    id.unix_ms > Date.now() + dayMs && el("p", "warn", "That is in the future, so the layout is probably another."),
    others.length > 0 && note(`It could also be ${others.map((other) => formats[other]).join(" or ")}.`),
  ];
}

export async function idSection({ state }) {
  if (!state.id) return note("Shows when and where it was made.");
  try {
    return await decode(state);
  } catch (error) {
    if (error instanceof NoAnswer) throw error;
    return el("p", "problem", capital(error.message));
  }
}
