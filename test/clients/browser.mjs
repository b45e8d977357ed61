// Opens short links and the status page in Chromium. Its arguments are the two addresses and a job's ID.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { chromium } from "playwright-core";

const [links, status, job] = process.argv.slice(2);
const markup = "<img/src=x/onerror=alert(1)>";
const browser = await chromium.launch({
  executablePath: execSync("command -v chromium").toString().trim(),
  chromiumSandbox: process.getuid() !== 0,
  args: ["--disable-gpu", "--disable-background-networking", "--disable-component-update"],
});
const newPage = () => browser.newPage({ httpCredentials: { username: "any", password: "secret" }, viewport: { width: 390, height: 800 } });

// A visitor has a page of their own, since the browser may report the 404s of a missing link and its icon at any later time.
const visitor = await newPage();
await visitor.goto(`${links}/here`);
assert.equal(visitor.url(), new URL(`${status}/healthz?b=中 文&a=%20#top`).href);
await visitor.goto(`${links}/unknown`);
await visitor.locator("h1", { hasText: "Link not found" }).waitFor();
await visitor.close();

const page = await newPage();
const shows = (selector, text) => page.locator(selector).filter({ hasText: text }).first().waitFor();
const troubles = [];
page.on("console", (message) => troubles.push(`${message.location().url}: ${message.text()}`));
page.on("pageerror", (error) => troubles.push(error));
page.on("request", (request) => request.url().startsWith(status) || troubles.push(request.url()));
await page.goto(status);
await shows("#health", "issuing IDs");
await shows("#nodes", "this one");
await shows("#clock", "Steps back");
await shows("#sequences tr", /<img.*90%/);
await shows("#filters tr", /<img.*50%/);
await shows("#locks", markup);
await shows("#schedules", markup);
await shows("#links tr", /here.*1/);
await page.locator("#rate .line[d^=M]").waitFor({ state: "attached" });
assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "the page is wider than a phone");

await page.fill("#id input", job);
await shows("#id", "Sequence");
await page.fill("#links input", "no*such");
await shows("#links", "None");
await page.click("#queues a.dead");
await page.click(`dialog a:text("${job}")`);
await shows("dialog tr", /failed.*<img/);
await page.click("dialog td a");
await shows("dialog", `its parent ${job} is dead`);

assert.equal(await page.locator("main img, dialog img").count(), 0);
assert.deepEqual(troubles, []);
await browser.close();
console.log("ok");
