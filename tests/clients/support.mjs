// A home, a workspace and a scripted model for the tests that use other people's clients.

import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { createRequire } from "node:module";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

export const binary = process.env.TERMIGO_TEST_BINARY;
/** The packages are installed outside the project. */
export const load = (name) => import(createRequire(path.join(process.env.TERMIGO_TEST_PACKAGES, "x")).resolve(name));

export const call = (name, args, content) => ({
  content,
  tool_calls: [{ index: 0, id: `call-${Math.random()}`, function: { name, arguments: JSON.stringify(args) } }],
});

export async function until(holds) {
  for (let waited = 0; !(await holds()); waited += 20) {
    if (waited > 30000) throw new Error(`never came true: ${holds}`);
    await sleep(20);
  }
}

/** A step of its script is a text, a call, or a list of those and of promises to wait for. */
export async function sandbox(test) {
  const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "termigo-test")));
  const box = { home, work: path.join(home, "app"), script: [], requests: [] };
  const model = http.createServer(async (request, response) => {
    if (request.method === "GET") return response.end(JSON.stringify({ data: [{ id: "small" }, { id: "large" }] }));
    box.requests.push(Buffer.concat(await request.toArray()).toString());
    const send = (choice, usage) => response.write(`data: ${JSON.stringify({ choices: [choice], usage })}\n\n`);
    for (const part of [box.script.shift() ?? "done"].flat()) {
      if (part instanceof Promise) await part;
      else send({ delta: typeof part === "string" ? { content: part } : part });
    }
    send({ delta: {}, finish_reason: "stop" }, { prompt_tokens: 4000, completion_tokens: 20 });
    response.end();
  });
  await once(model.listen(0, "127.0.0.1"), "listening");
  box.has = (name) => fs.existsSync(path.join(box.work, name));
  box.read = (name) => fs.readFileSync(path.join(box.work, name), "utf8");
  box.write = (name, text) => fs.writeFileSync(path.join(box.work, name), text);
  for (const folder of [box.work, path.join(home, ".termigo")]) fs.mkdirSync(folder);
  const lab = { base_url: `http://127.0.0.1:${model.address().port}/v1`, context_window: 32000 };
  box.write("../.termigo/config.json", JSON.stringify({ model: "lab/small", providers: { lab } }));

  const children = [];
  box.env = { HOME: home, PATH: process.env.PATH };
  box.spawn = (program, args) => {
    children.push(spawn(program, args, { cwd: box.work, env: box.env, stdio: ["pipe", "pipe", "inherit"] }));
    return children.at(-1);
  };
  box.serve = async (port = 0, ...flags) => {
    const child = box.spawn(binary, ["serve", "--port", `${port}`, ...flags]);
    const [link] = await once(readline.createInterface(child.stdout), "line");
    const url = new URL(link);
    return { child, link, url: url.origin, port: url.port, token: url.hash.replace("#token=", "") };
  };
  test.after(async () => {
    const running = children.filter((child) => child.exitCode === null && child.signalCode === null);
    await Promise.all(running.map((child) => child.kill() && once(child, "exit")));
    model.close().closeAllConnections();
    fs.rmSync(home, { recursive: true, maxRetries: 10 });
  });
  return box;
}
