// Checks of what the page shows.
import assert from "node:assert/strict";
import { longMs, markup, times } from "./seed.mjs";

const firstRow = (section) => `#${section} tbody tr:first-child`;

export async function vitals({ page }) {
  await page.shows("#health", "issuing IDs");
  await page.shows("#nodes", "this one");
  await page.shows("#clock", "Steps back");
  await page.tab.locator("#rate .line[d^=M]").waitFor({ state: "attached" });
}

export async function decodesEveryForm({ page, redis }) {
  const decode = async (text, expected) => {
    await page.tab.fill("#id [name=id]", text);
    await page.shows("#id .body", expected);
  };
  await decode("175928847299117063", /Layout.?this server's/);
  await page.tab.selectOption("#id [name=layout]", "discord");
  await page.shows("#id .body", /2016-04-30 11:18:25.796.*discord/);
  await decode("0271065ac1020007", /2016-04-30.*hexadecimal.*175928847299117063/);
  const base62 = await redis.call("TIMEID", "2025-03-04", "FORMAT", "BASE62", "LAYOUT", "discord");
  await decode(base62, /2025-03-04.*base 62/);
  await decode(await redis.call("NEXTUUID"), "a UUID of version 7");
  await decode("01ARZ3NDEKTSV4RRFFQ69G5FAV", /2016-07-30.*a ULID/);
  await decode("user_01h455vb4pex5vsknk084sn02q", /a TypeID.*user/);
}

export async function ordersByTheColumnShown({ page }) {
  await page.shows(firstRow("filters"), /<img.*95%/);
  await page.shows("#filters tbody tr:nth-child(2)", /two-thirds.*66%/);
  await page.press("#filters", "Items");
  await page.shows(firstRow("filters"), "two-thirds");
  await page.shows(firstRow("sequences"), /<img.*90%/);
  await page.press("#sequences", "Used");
  await page.shows(firstRow("sequences"), "sequence:0");
  await page.shows("#sequences .pager", "1–10 of 2,002");
  await page.press("#sequences", "Last");
  await page.shows("#sequences tbody tr:last-child", /<img.*90%/);
}

export async function searchesEverySectionByAPart({ page }) {
  for (const [section, name] of Object.entries({
    queues: "queue:1234",
    schedules: "schedule:1234",
    links: "link-1234",
    filters: "filter:1234",
    sequences: "sequence:1234",
    locks: "lock:1234",
  })) {
    await page.search(section, name.slice(2).toUpperCase());
    await page.shows(`#${section} tbody tr:only-child`, name);
  }
  await page.search("links", "no*such");
  await page.shows("#links", "None matches");
}

export async function showsTheLockThatOutlastsOthers({ page, redis }) {
  await Promise.all(times(150, (i) => redis.call("LOCK.ACQUIRE", `batch:${i}`, "owner", 50)));
  await redis.call("LOCK.ACQUIRE", "batch:long", "owner", longMs);
  await page.search("locks", "batch:");
  await page.shows("#locks tbody tr:only-child", "batch:long");
}

export async function keepsTheFocusAndTheScroll({ page, redis, dead }) {
  await page.search("queues", "queue:199");
  const link = page.tab.locator("#queues tr:nth-child(5) a", { hasText: "queue:1993" });
  await link.focus();
  const late = await redis.call("JOB.ADD", "queue:1993", "p");
  await page.showsSoon(firstRow("queues"), "queue:1993");
  assert.equal(await page.tab.evaluate(() => document.activeElement.textContent), "queue:1993");
  await redis.call("JOB.DEL", late);

  await page.open({ job: dead });
  const payload = page.tab.locator("#detail pre");
  await payload.focus();
  await payload.evaluate((pre) => void (pre.scrollTop = 500));
  const sibling = await redis.call("JOB.ADD", "sibling", "p", "AFTER", dead);
  await page.showsSoon("#detail .node", "sibling");
  assert.deepEqual(await payload.evaluate((pre) => [pre.scrollTop, pre === document.activeElement]), [500, true]);
  await redis.call("JOB.DEL", sibling);
}

export async function givesTheRestOfAPayloadAndWalksAGraph({ page, dead, child }) {
  await page.search("queues", child);
  await page.tab.press("#queues [name=search]", "Enter");
  await page.shows("#detail", `its parent ${dead} is dead`);
  await page.tab.locator("#detail a.node.dead").press("Enter");
  await page.shows("#detail tr", /failed.*<img/);
  await page.shows("#detail", "only the start of 21,036 bytes");
  await page.press("#detail", "Show all 21 kB");
  await page.shows("#detail pre", /the end$/);
}

export async function showsAWholeGraphOnAPhone({ page, child }) {
  await page.onPhone(async () => {
    await page.open({ job: child });
    await page.shows("#detail .node.dead", "dead");
    const hidden = await page.tab.locator("#detail .graph").evaluate((graph) => graph.scrollWidth - graph.clientWidth);
    assert.equal(hidden, 0);
  });
}

export async function marksOldDataAsStale({ page, dead }) {
  await page.open({ job: dead });
  await page.shows("#detail pre", markup);
  await page.tab.route("**/status/**", (route) => route.abort());
  await page.showsSoon("#detail.stale .stale-note", "This is stale");
  await page.shows("#detail pre", markup);
  await page.tab.unrouteAll({ behavior: "wait" });
  await page.showsSoon("#detail:not(.stale) pre", markup);
}

export async function fitsAPhone({ page }) {
  const outOfReach = (within) =>
    page.tab
      .locator(`${within} :is(td, dd, input, button)`)
      .evaluateAll((all) =>
        all
          .filter((each) => !each.checkVisibility() || each.getBoundingClientRect().right > innerWidth)
          .map((each) => each.outerHTML),
      );
  await page.shows("#session", "acting as default");
  await page.onPhone(async () => {
    await page.shows(firstRow("links"), /a-first.*live/);
    assert.deepEqual(await outOfReach("main"), []);
    await page.open({ queue: markup, state: "dead" });
    await page.shows("#detail tbody tr", markup);
    assert.deepEqual(await outOfReach("#detail"), []);
  });
}
