// schemathesis holds the server to its OpenAPI description.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { Termigo } from "../../web/client.js";
import { call, sandbox } from "./support.mjs";

test("schemathesis finds no fault", async (t) => {
  const box = await sandbox(t);
  const { url, token } = await box.serve(0, "--allow", "Bash(sleep:*)");
  const session = await new Termigo(url, token).create();
  box.script = [call("write", { path: "a", content: "a" }), call("bash", { command: "sleep 600", background: true })];
  await session.prompt("make something to list");
  // Made-up ids would get nothing but 404.
  box.write("schemathesis.toml", `[parameters]\n"path.id" = "${session.id}"\n"path.task" = "${session.id}-1"\n"path.number" = 1\n`);
  // What is steered is run, as a command too, and a folder may be any on this machine.
  const isTame = "not isinstance(case.body, dict) or not any(str(it).strip().startswith(('!', '/', '.', '~')) for it in case.body.values())";
  box.write("hooks.py", `import schemathesis\n@schemathesis.hook\ndef filter_case(context, case):\n    return ${isTame}\n`);
  box.env = { ...box.env, SCHEMATHESIS_HOOKS: "hooks", PYTHONPATH: box.work };
  const options = `--checks all --seed 1 --max-examples ${process.env.TERMIGO_TEST_ROUNDS ?? 20} --exclude-operation-id streamEvents`;
  const run = box.spawn("schemathesis", ["run", `${url}/openapi.json`, "-H", `Authorization: Bearer ${token}`, ...options.split(" ")]);
  const [report, [code]] = await Promise.all([run.stdout.toArray(), once(run, "exit")]);
  assert.equal(code, 0, report.join(""));
  t.diagnostic(report.join("").match(/\d+ generated.*/)[0]);
});
