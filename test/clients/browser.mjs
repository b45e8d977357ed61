// Opens short links and the status page in one Chromium. Its argument is the servers' addresses, in JSON.
import { execSync } from "node:child_process";
import Redis from "ioredis";
import { chromium } from "playwright-core";
import * as actions from "./console/actions.mjs";
import { Page } from "./console/page.mjs";
import { seed } from "./console/seed.mjs";
import * as views from "./console/views.mjs";
import * as visitors from "./console/visitors.mjs";

const addresses = JSON.parse(process.argv[2]);
const redis = new Redis(`redis://:secret@${addresses.redis}`, { protocol: 2 });
const [browser, seeded] = await Promise.all([
  chromium.launch({
    executablePath: execSync("command -v chromium").toString().trim(),
    chromiumSandbox: process.getuid() !== 0,
    args: ["--disable-gpu", "--disable-background-networking", "--disable-component-update"],
  }),
  seed(redis),
]);

// Each function that a module exports is a check. They share a page, and must not depend on one another's order.
async function check(checks, page) {
  for (const [name, run] of Object.entries(checks)) {
    const began = Date.now();
    await run({ ...seeded, page, redis, browser, addresses });
    await page?.tidy();
    console.log(`${name}: ${Date.now() - began} ms`);
  }
}

try {
  await check(visitors);
  const page = await Page.open(browser, addresses.proxied);
  await check(views, page);
  await check(actions, page);
} finally {
  await browser.close();
  redis.disconnect();
}
