// Gives the server thousands of each thing.

export const markup = "<img/src=x/onerror=alert(1)>";
export const many = 2000;
export const longMs = 3600000;

export const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
export const fields = (reply) =>
  reply && Object.fromEntries(times(reply.length / 2, (i) => reply.slice(2 * i, 2 * i + 2)));

// finish claims so many jobs, and ends each with JOB.DONE or JOB.FAIL.
export async function finish(redis, queue, count, how, text) {
  const claims = await Promise.all(times(count, () => redis.call("JOB.CLAIM", queue, longMs)));
  await Promise.all(claims.map(fields).map(({ id, token }) => redis.call(how, id, token, text)));
}

export async function seed(redis) {
  const all = (commands) => Promise.all(commands.map((words) => redis.call(...words)));
  await all([
    ["SEQ.CREATE", `${markup}s`, "MAX", 10],
    ["INCRBY", `${markup}s`, 9],
    // It has reserved all its values, and given few.
    ["SEQ.CREATE", "reserved", "MAX", 100, "CACHE", 100],
    ["INCR", "reserved"],
    ["BF.RESERVE", `${markup}f`, 0.0001, 20],
    ["BF.MADD", `${markup}f`, ...times(19, String)],
    ["BF.RESERVE", "two-thirds", 0.0001, 300, "NONSCALING"],
    ["BF.MADD", "two-thirds", ...times(198, String)],
    ["LOCK.ACQUIRE", `${markup}l`, markup.repeat(9), 2 * longMs],
    ["CRON.SET", markup, "@yearly", markup, markup],
    ["LINK.ADD", `https://a.example/?${markup}`, "ALIAS", "a-first", "TAGS", "spring"],
    ...times(many, (i) => [
      ["INCR", `sequence:${i}`],
      ["BF.ADD", `filter:${i}`, "x"],
      ["LOCK.ACQUIRE", `lock:${i}`, "owner", longMs],
      ["LINK.ADD", `https://a.example/${i}`, "ALIAS", `link-${i}`],
      ["JOB.ADD", `queue:${i}`, "p", "DELAY", longMs],
      ["JOB.ADD", "mail", `letter ${i}`, "ATTEMPTS", 1],
    ]).flat(),
    ...times(many, (i) => ["CRON.SET", `schedule:${i}`, "@yearly", "q", "p"]),
  ]);
  await finish(redis, "mail", many - 100, "JOB.FAIL", "the relay refuses");

  const dead = await redis.call("JOB.ADD", markup, `${markup}\n${"a line\n".repeat(3000)}the end`, "ATTEMPTS", 1);
  const child = await redis.call("JOB.ADD", "next", "p", "AFTER", dead);
  await finish(redis, markup, 1, "JOB.FAIL", markup);
  return { dead, child };
}
