// Checks that each have a page of their own.
import assert from "node:assert/strict";
import { Page } from "./page.mjs";
import { fields } from "./seed.mjs";

export async function linksLeadWhereTheySay({ browser, redis, addresses }) {
  const target = `${addresses.direct}/healthz?b=中 文&a=%20#top`;
  await redis.call("LINK.ADD", target, "ALIAS", "here");
  const visitor = await browser.newPage();
  await visitor.goto(`${addresses.links}/here`);
  assert.equal(visitor.url(), new URL(target).href);
  await visitor.goto(`${addresses.links}/unknown`);
  await visitor.locator("h1", { hasText: "Link not found" }).waitFor();
  await visitor.close();
}

export async function anotherSiteCannotAct({ browser, redis, addresses }) {
  const tab = await browser.newPage({ httpCredentials: { username: "any", password: "secret" } });
  await tab.goto(`${addresses.direct}/status/session`); // The browser now has the password.
  await tab.goto(`${addresses.readOnly}/healthz`);
  const answered = tab.waitForResponse(
    (response) => response.request().method() === "POST" && response.status() !== 401,
  );
  await tab.evaluate((url) => {
    fetch(url, { method: "POST", mode: "no-cors", credentials: "include", body: '["JOB.PAUSE", "next"]' }).catch(
      () => {},
    );
  }, `${addresses.direct}/status/act`);
  assert.equal((await answered).status(), 403);
  assert.equal(fields(await redis.call("JOB.STATS", "next")).paused, 0);
  await tab.close();
}

export async function readOnlyPageWarnsAndOffersNoAction({ browser, addresses }) {
  const page = await Page.open(browser, addresses.readOnly);
  await page.shows("#problems", "Layout: near its end");
  await page.shows("#session", "read-only");
  await page.shows("#queues tbody tr", "q");
  assert.equal(await page.tab.locator(".action:visible").count(), 0);
  await page.tab.close();
}
