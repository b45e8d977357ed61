// The status page, as the checks use it.
import assert from "node:assert/strict";

const patienceMs = 60000;
const wide = { width: 1280, height: 900 };

export class Page {
  troubles = [];

  static async open(browser, url) {
    const httpCredentials = { username: "any", password: "secret" };
    const tab = await browser.newPage({ httpCredentials, ignoreHTTPSErrors: true, viewport: wide });
    const page = Object.assign(new Page(), { tab });
    tab.setDefaultTimeout(patienceMs);
    tab.on("pageerror", (error) => page.troubles.push(error));
    tab.on(
      "console",
      (message) => /Content Security Policy/.test(message.text()) && page.troubles.push(message.text()),
    );
    tab.on("request", (request) => request.url().startsWith(url) || page.troubles.push(request.url()));
    await tab.goto(url);
    return page;
  }

  shows(selector, text) {
    return this.tab.locator(selector).filter({ hasText: text, visible: true }).first().waitFor();
  }

  // showsSoon is for what has changed behind the page's back. It spares the wait for the page's next look.
  async showsSoon(selector, text) {
    await this.tab.evaluate(() => dispatchEvent(new Event("changed")));
    await this.shows(selector, text);
  }

  button(within, label) {
    return this.tab
      .locator(`${within} button:text-is(${JSON.stringify(label)})`)
      .filter({ visible: true })
      .first();
  }

  // press uses the keyboard, so whatever the checks do can be done with no mouse.
  press(within, label) {
    return this.button(within, label).press("Enter");
  }

  // answer fills in the form or the question that is open, and waits for the page's message.
  async answer(fields, message) {
    for (const [name, value] of Object.entries(fields)) {
      const field = this.tab.locator(`#prompt [name=${name}]`);
      await (value.label ? field.selectOption(value) : field.fill(value));
    }
    await this.tab.press("#prompt .buttons button:last-child", "Enter");
    await this.shows("#message", message);
  }

  search(section, text) {
    return this.tab.fill(`#${section} [name=search]`, text);
  }

  open(parameters) {
    return this.tab.evaluate((parameters) => void (location.hash = new URLSearchParams(parameters)), parameters);
  }

  // tidy makes sure that users' text has stayed text, and leaves the page as it began.
  async tidy() {
    const images = await this.tab.evaluate(async () => {
      const images = document.querySelectorAll("main img, dialog img, #message img").length;
      const dialog = document.querySelector("#detail[open]");
      if (dialog) await new Promise((resolve) => Object.assign(dialog, { onclose: resolve }).close());
      for (const input of document.querySelectorAll("[type=search]")) {
        if (input.value) Object.assign(input, { value: "" }).dispatchEvent(new Event("input", { bubbles: true }));
      }
      return images;
    });
    assert.equal(images, 0);
    assert.deepEqual(this.troubles, []);
  }

  async onPhone(check) {
    await this.tab.setViewportSize({ width: 360, height: 740 });
    await check();
    await this.tab.setViewportSize(wide);
  }
}
