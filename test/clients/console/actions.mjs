// Checks of what the page does.
import assert from "node:assert/strict";
import { fields, finish, longMs, many, markup } from "./seed.mjs";

export async function rescuesALateQueue({ page, redis }) {
  const stats = async () => fields(await redis.call("JOB.STATS", "mail"));
  await page.tab.locator("#queues tbody tr:first-child a", { hasText: "mail" }).press("Enter");
  await page.shows("#detail .diagnosis", /No worker seems.*1,900 jobs ran out.*the relay refuses/);
  await page.press("#detail", "Next");
  await page.shows("#detail .pager", "Page 2 · 100 jobs in all");
  await page.shows("#detail tbody tr:first-child", "letter 1910");

  await page.press("#detail", "Pause");
  await page.shows("#detail .diagnosis", "It is paused");
  assert.equal(await redis.call("JOB.CLAIM", "mail", longMs), null);
  await page.press("#detail", "Retry all dead");
  await page.answer({}, "Retried 1,900 jobs");
  await page.shows("#detail .tabs", "Waiting 2,000");
  await page.press("#detail", "Resume");
  await page.shows("#message", "Resumed mail");
  await finish(redis, "mail", many, "JOB.DONE", "sent");
  await page.showsSoon("#detail .diagnosis", "Nothing is waiting");

  // The question starts on the button that does nothing.
  await page.tab.locator("#detail .tabs a", { hasText: "Done" }).press("Enter");
  await page.press("#detail", "Purge done");
  await page.shows("#prompt", "It has 2,000 such jobs now");
  await page.tab.keyboard.press("Enter");
  await page.tab.locator("#prompt").waitFor({ state: "hidden" });
  assert.equal((await stats()).done, many);
  await page.press("#detail", "Purge done");
  await page.answer({}, "Purged 2,000 jobs");
  assert.equal((await stats()).done, 0);
}

export async function addsCancelsRetriesAndDeletesAJob({ page, redis }) {
  await page.press("#queues", "Add a job");
  await page.answer({ queue: "byhand", payload: "p", priority: "7", timeout: "1.5" }, "Added job");
  const [, [id]] = await redis.call("JOB.LIST", "byhand", "waiting", 0);
  const job = async () => fields(await redis.call("JOB.INFO", id));
  assert.deepEqual([(await job()).priority, (await job()).timeout_ms], [7, 1500]);
  await page.open({ job: id });
  await page.press("#detail", "Cancel");
  await page.answer({}, "Cancelled job");
  assert.equal((await job()).state, "cancelled");
  await page.press("#detail", "Retry");
  await page.shows("#detail dd .badge", "waiting");
  await page.press("#detail", "Delete");
  await page.answer({}, "Deleted job");
  assert.equal(await job(), null);
}

export async function makesPausesRunsAndDeletesASchedule({ page, redis }) {
  await page.press("#schedules", "Make a schedule");
  const steps = 'a work etl\n\nb work etl x\nload store a, b {"x": 1,  "y": 2}';
  await page.answer({ name: "etl", expr: "@yearly", queue: "work", steps }, "Made etl");
  await page.open({ schedule: "etl" });
  await page.press("#detail", "Pause");
  await page.shows("#detail .badge", "paused");
  await page.press("#detail", "Run now");
  await page.shows("#detail a.node.blocked", "load");
  const [, [id]] = await redis.call("JOB.LIST", "store", "blocked", 0);
  const load = fields(await redis.call("JOB.INFO", id));
  assert.deepEqual([load.payload, load.parents.length], ['{"x": 1,  "y": 2}', 2]);
  await page.press("#detail", "Resume");
  await page.shows("#message", "Resumed etl");
  await page.press("#detail", "Delete");
  await page.answer({}, "Deleted etl");
  await page.shows("#detail", "no such schedule");
}

export async function makesRevivesAndDeletesALink({ page, redis, addresses }) {
  const visit = () => fetch(`${addresses.links}/offer?utm=1`, { redirect: "manual" });
  await page.press("#links", "Make a link");
  await page.tab.fill("#prompt [name=url]", "no URL");
  await page.tab.keyboard.press("Enter");
  await page.shows("#prompt .problem", /./);
  const query = { label: "passed on" };
  await page.answer(
    { url: "https://b.example/", alias: "offer", limit: "1", tags: "autumn, mail", query },
    "Made the link",
  );
  assert.equal((await visit()).headers.get("Location"), "https://b.example/?utm=1");
  await page.showsSoon("#detail .badge", "used up");
  assert.equal(await page.tab.locator("#detail .chart rect").count(), 1);

  await page.press("#detail", "Edit");
  await page.answer({ limit: "", ttl: { label: "in a day" } }, "Saved offer");
  await page.shows("#detail dl", /live.*in 24 h/);
  await page.press("#detail", "Change the URL");
  await page.answer({ url: "https://c.example/" }, "Changed the URL");
  assert.equal((await visit()).headers.get("Location"), "https://c.example/?utm=1");
  await page.press("#detail", "autumn");
  await page.tab.locator("#links tbody tr:only-child a", { hasText: "offer" }).press("Enter");
  await page.press("#detail", "Delete");
  await page.answer({}, "Deleted offer");
  assert.equal(await redis.call("LINK.INFO", "offer"), null);
}

export async function releasesOnlyTheGrantThatItShowed({ page, redis }) {
  const name = Buffer.from("binary\xff", "latin1");
  const token = await redis.call("LOCK.ACQUIRE", name, "first", longMs);
  await page.search("locks", "binary");
  await page.shows("#locks tbody tr:only-child", "binary\\xff");
  await page.press("#locks", "Release");
  await redis.call("LOCK.RELEASE", name, token);
  await redis.call("LOCK.ACQUIRE", name, markup, longMs);
  await page.answer({}, "had ended already");
  await page.shows("#locks tbody tr:only-child", markup);
  await page.press("#locks", "Release");
  await page.answer({}, "Released");
  assert.equal(await redis.call("LOCK.INFO", name), null);
}
