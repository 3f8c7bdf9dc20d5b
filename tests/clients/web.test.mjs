// The web view in Chromium, at a phone's size. With TERMIGO_SCREENSHOTS set to a folder, it saves what it sees.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { once } from "node:events";
import { after, test } from "node:test";

import { Termigo } from "../../web/client.js";
import { binary, call, load, sandbox, until } from "./support.mjs";

const { chromium } = (await load("playwright-core")).default;
const browser = await chromium.launch({ executablePath: `${execSync("command -v chromium")}`.trim() });
after(() => browser.close());

async function open(t, link, colorScheme = "light") {
  const context = await browser.newContext({ viewport: { width: 390, height: 844 }, deviceScaleFactor: 2, isMobile: true, hasTouch: true, colorScheme });
  const [page, faults] = [await context.newPage(), []];
  page.on("pageerror", (error) => faults.push(error));
  page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
  page.on("request", (request) => request.url().startsWith(new URL(link).origin) || faults.push(request.url()));
  page.on("dialog", (dialog) => (dialog.type() === "confirm" ? dialog.accept() : faults.push(dialog.message())));
  t.after(() => context.close().then(() => assert.deepEqual(faults, [])));
  await page.goto(link);
  page.press = (name) => page.getByRole("button", { name, exact: true }).tap();
  page.shows = (text) => page.getByText(text).locator("visible=true").first().waitFor();
  page.say = (text) => page.getByLabel("Prompt").fill(text).then(() => page.press("Send"));
  page.look = async (name) => {
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
    const small = await page.$$eval("button", (all) => all.filter((it) => it.offsetParent && Math.min(it.offsetWidth, it.offsetHeight) < 44).length);
    assert.equal(small, 0);
    if (process.env.TERMIGO_SCREENSHOTS) await page.screenshot({ path: `${process.env.TERMIGO_SCREENSHOTS}/${name}.png` });
  };
  return page;
}

test("a task is sent with a file, approved, compared and undone", async (t) => {
  const box = await sandbox(t);
  box.write("parse.py", "def parse(s):\n    return s.split(',')\n");
  const page = await open(t, (await box.serve()).link);
  await page.shows("No sessions yet.");
  assert.ok(!page.url().includes("token"));
  box.script = [
    call("read", { path: "parse.py" }, "Let me look at the parser."),
    call("edit", { path: "parse.py", old_text: "s.split", new_text: "s.strip().split" }),
    call("bash", { command: "python3 -c 'import parse; print(parse.parse(\" a,b \"))'" }),
    "## Fixed\n\nThe input was **not stripped** before `split`:\n\n```python\nreturn s.strip().split(',')  # a line that is wider than the phone\n```\n\n- the test passes\n- see https://docs.python.org/3/",
  ];
  await page.press("New session");
  await page.setInputFiles("#picker", { name: "trace.txt", mimeType: "text/plain", buffer: Buffer.from("the stack trace") });
  await page.say("fix the failing test");
  await page.shows("Allow bash?");
  await page.getByRole("button", { name: "Allow" }).tap({ trial: true });
  await page.look("approval");
  await page.press("Allow");
  await page.shows("the test passes");
  await page.shows("fix the failing test [trace.txt]");
  assert.ok(box.requests[0].includes("the stack trace") && box.requests.at(-1).includes("['a', 'b']"));
  await page.look("answer");

  await page.press("Changes");
  await page.shows("+++ parse.py");
  await page.look("changes");
  await page.press("Back");
  await page.press("Undo");
  await page.shows("Undid");
  assert.ok(!box.read("parse.py").includes("strip"));
});

test("a turn that began in a terminal is approved here, and what it says stays text", async (t) => {
  const box = await sandbox(t);
  const markup = "<img src=x onerror=alert(1)><script>alert(2)</script> [a](javascript:alert(3))";
  box.script = [call("bash", { command: `echo '${markup}\u202e' | tee made` }, markup), "It is made."];
  box.spawn("script", ["-qec", `${binary} '<b>make</b> it'`, "/dev/null"]).stdout.resume();
  await until(() => box.requests.length);
  const page = await open(t, (await box.serve()).link, "dark");
  await page.shows("Waits for you");
  await page.look("list-dark");
  await page.getByText("<b>make</b> it").tap();
  await page.shows("\\u{202e}");
  await page.getByRole("button", { name: "Allow" }).tap({ trial: true });
  await page.look("approval-dark");
  await page.press("Allow");
  await page.shows("It is made.");
  assert.ok(box.has("made"));
  assert.equal(await page.locator("main :is(img, script, a[href^=javascript])").count(), 0);
});

test("it catches up after sleep and after a restart, keeps the draft, and stops a turn", async (t) => {
  const box = await sandbox(t);
  box.env.TERMIGO_SERVER_TOKEN = "a-token-for-the-tests";
  const served = await box.serve();
  const page = await open(t, served.url);
  await page.getByLabel("Link or token").fill(box.env.TERMIGO_SERVER_TOKEN);
  await page.press("Open");
  const hide = (hidden) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, hidden);
  let wake;
  box.script = [["Before the nap, ", new Promise((resolve) => (wake = resolve)), "and after it."], ["Going on", new Promise(() => {})]];
  await page.press("New session");
  await page.say("talk");
  await page.shows("Before the nap,");
  await hide(true);
  const session = new Termigo(served.url, box.env.TERMIGO_SERVER_TOKEN).session(page.url().split("=")[1]);
  await until(async () => (await session.about()).watchers === 0);
  wake();
  await until(async () => !(await session.about()).is_busy);
  await hide(false);
  await page.shows("Before the nap, and after it.");

  served.child.kill("SIGKILL");
  await page.shows("Reconnecting");
  await page.say("more");
  await page.shows(/cannot be reached|Reconnecting/);
  await box.serve(served.port);
  await page.locator("#warning").waitFor({ state: "hidden" });
  assert.deepEqual(await page.locator("#transcript > *").allInnerTexts(), ["talk", "Before the nap, and after it."]);
  await page.press("Send");
  await page.shows("Going on");
  await page.look("working");
  await page.press("Stop");
  await page.shows("Stopped.");
});

test("the client streams a turn and answers its question", async (t) => {
  const box = await sandbox(t);
  const { url, token, child } = await box.serve();
  await assert.rejects(new Termigo(url, "wrong").sessions(), { status: 401 });
  const session = await new Termigo(url, token).create();
  box.script = [call("ask_user", { question: "Which?", options: ["tea", "coffee"] }), ["One ", "tea."]];
  let said = "";
  for await (const event of session.stream("order")) {
    if (event.type === "ask") await session.answer(event.id, event.question.open.options[0]);
    if (event.type === "text") said += event.text;
  }
  assert.deepEqual([said, (await (await session.fork()).messages()).at(-2).text.includes("tea")], ["One tea.", true]);
  child.kill();
  assert.deepEqual(await once(child, "exit"), [143, null]);
});
