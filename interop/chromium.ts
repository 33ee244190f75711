// People at a real Chromium, which must be on PATH: `node chromium.ts`. Each line on stdin is one
// step, as JSON, and each line on stdout is the page that it ended at. Every user has their own cookies.
//
//   {"user": NAME, "open": URL}       goes there, and then on through every page that asks to approve,
//                                     sign in or continue
//   {"user": NAME, "click": LABEL}    presses that button, and goes on in the same way
//   "key": TEXT                       is pasted where a page asks for a key
//   "stop": true                      does not go on
//
// With SCREENSHOTS set to a folder, it saves each of Sluicegate's pages there, wide and narrow.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { chromium, type Locator, type Page } from "playwright-core";

type Step = { user: string; open?: string; click?: string; key?: string; stop?: boolean };

const GITEA_PASSWORD = "only-for-this-test";
const ONWARDS = /^(Approve|Sign [Ii]n|Authorize Application|Continue to .*|Save key)$/;

const executablePath = (process.env.PATH ?? "")
  .split(delimiter)
  .map((folder) => join(folder, "chromium"))
  .find(existsSync);
if (!executablePath) throw new Error("chromium is not on PATH");
// Playwright turns off background networking. No name beyond this machine resolves either.
const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1", "--no-proxy-server"];
const browser = await chromium.launch({ executablePath, args });
const pages = new Map<string, Page>();
/** What a page's Content-Security-Policy has blocked. */
const violations: string[] = [];

async function pageOf(user: string): Promise<Page> {
  const known = pages.get(user);
  if (known) return known;
  const page = await browser.newPage();
  page.on("console", (message) => {
    if (message.text().includes("Content Security Policy")) violations.push(message.text());
  });
  pages.set(user, page);
  return page;
}

async function photograph(page: Page): Promise<void> {
  const folder = process.env.SCREENSHOTS;
  const [name, server] = (await page.title()).split(" · ");
  if (!folder || !name || !server) return;
  // Tells apart the states of one page.
  const { length } = await page.locator("body").innerText();
  for (const [width, colorScheme] of [[360, "dark"], [360, "light"], [1100, "light"]] as const) {
    await page.setViewportSize({ width, height: 500 });
    await page.emulateMedia({ colorScheme });
    const file = `${name.replaceAll(/\W+/g, "-")}-${length}-${width}-${colorScheme}.png`;
    await page.screenshot({ path: join(folder, file), fullPage: true });
  }
}

async function submit(page: Page, button: Locator): Promise<void> {
  await Promise.all([page.waitForEvent("load"), button.click()]);
}

async function take(step: Step): Promise<object> {
  const page = await pageOf(step.user);
  if (step.open) await page.goto(step.open);
  if (step.click) await submit(page, page.getByRole("button", { name: step.click }).first());
  const fields = { user: step.user, user_name: step.user, password: GITEA_PASSWORD, key: step.key ?? "" };
  const passed: string[] = [];
  for (;;) {
    await photograph(page);
    passed.push(await page.title());
    const button = page.getByRole("button", { name: ONWARDS }).first();
    if (step.stop || passed.length > 8 || (await button.count()) === 0) break;
    for (const [name, value] of Object.entries(fields)) {
      for (const field of await page.locator(`input[name=${name}]`).all()) await field.fill(value);
    }
    await submit(page, button);
  }
  return { passed, text: await page.locator("body").innerText(), violations };
}

/** Gitea has no API for this, and its button opens a dialog. */
async function revokeAtGitea(user: string, site: string): Promise<object> {
  const page = await pageOf(user);
  await page.goto(`${site}/user/settings/applications`);
  await page.getByRole("button", { name: "Revoke" }).click();
  await submit(page, page.locator("#revoke-gitea-oauth2-grant .ok.button"));
  return { text: await page.locator("body").innerText(), violations };
}

try {
  for await (const line of createInterface({ input: process.stdin })) {
    const step: Step & { revokeAt?: string } = JSON.parse(line);
    console.log(JSON.stringify(await (step.revokeAt ? revokeAtGitea(step.user, step.revokeAt) : take(step))));
  }
} finally {
  await browser.close();
}
