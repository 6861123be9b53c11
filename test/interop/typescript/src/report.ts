// Opens a report in headless Chromium, uses it, and prints what it saw as JSON.
// Usage: report.js BROWSER REPORT.html FOLDER_FOR_PICTURES
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

const [executablePath, file, folder] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
const requests: string[] = [];
const problems: string[] = [];
page.on("request", (request) => requests.push(request.url()));
page.on("console", (message) => problems.push(message.text()));
page.on("pageerror", (error) => problems.push(error.message));
await page.goto(pathToFileURL(file).href);

const summary = await page.locator("#summary").boundingBox();
await page.screenshot({ path: `${folder}/light.png` });

/** Returns the backends and items that can be seen with one filter set. */
async function shownWith(id: string, value: string): Promise<string[]> {
  const field = page.locator(`#${id}`);
  const set = (to: string): Promise<unknown> => (id === "search" ? field.fill(to) : field.selectOption(to));
  await set(value);
  const shown = await page.locator(".name:visible, td > b:visible").allInnerTexts();
  await set("");
  return shown;
}

const shown = {
  search: await shownWith("search", "PAYMENTS refund_payment"),
  nothing: await shownWith("search", "no such words"),
  namespace: await shownWith("namespace", "data"),
  review: await shownWith("state", "review"),
  excluded: await shownWith("verdict", "excluded"),
  exception: await shownWith("verdict", "exception"),
};

await page.locator("#summary a", { hasText: "shop/orders" }).first().click();
const opened = await page.locator("details[open]").innerText();
const foreignElements = await page.locator("main :is(img, script, iframe, style), main a:not([href^='#'])").count();
await page.emulateMedia({ colorScheme: "dark" });
await page.screenshot({ path: `${folder}/dark.png` });
await page.pdf({ path: `${folder}/print.pdf` });
await browser.close();

const summaryBottom = summary ? summary.y + summary.height : Infinity;
console.log(JSON.stringify({ requests, problems, summaryBottom, shown, opened, foreignElements }));
