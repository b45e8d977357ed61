// Prints the problems that the status page shows, on the port in the first argument.
import { execSync } from "node:child_process";
import { chromium } from "playwright-core";

const browser = await chromium.launch({
  executablePath: execSync("command -v chromium").toString().trim(),
  chromiumSandbox: process.getuid() !== 0,
  args: ["--disable-gpu", "--disable-background-networking", "--disable-component-update"],
});
const page = await browser.newPage();
await page.goto(`http://127.0.0.1:${process.argv[2]}`);
await page.locator("#problems").waitFor();
console.log(await page.textContent("#problems"));
await browser.close();
