// The official SDK drives termigo, and every message from termigo is held to the protocol's schema.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { Readable, Writable } from "node:stream";
import { test } from "node:test";

import { binary, call, load, sandbox, until } from "./support.mjs";

const acp = await load("@agentclientprotocol/sdk");
const { createWebSocketStream } = await load("@agentclientprotocol/sdk/experimental/ws-client");
const { default: WebSocket } = await load("ws");
const { default: Ajv } = await load("ajv/dist/2020.js");

const schemaPath = `${process.env.TERMIGO_TEST_PACKAGES}/node_modules/@agentclientprotocol/sdk/schema/v1/schema.json`;
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema({ $defs: JSON.parse(fs.readFileSync(schemaPath)).$defs }, "acp");
const NAMES = { "session/update": "SessionNotification", "session/request_permission": "RequestPermissionRequest", "$/cancel_request": "CancelRequestNotification" };
const REPLIES = { initialize: "Initialize", "session/new": "NewSession", "session/load": "LoadSession", "session/list": "ListSessions", "session/prompt": "Prompt", "session/set_mode": "SetSessionMode", "session/set_config_option": "SetSessionConfigOption", "session/close": "CloseSession" };

async function connect(t, stream) {
  const editor = { updates: [], asked: [], faults: [], choose: () => new Promise(() => {}) };
  const check = (name, value) => ajv.validate(`acp#/$defs/${name}`, value) || editor.faults.push(value);
  // The SDK itself forgives what does not fit.
  const transform = (message, out) => {
    if (message.method) check(NAMES[message.method], message.params);
    out.enqueue(message);
  };
  const connection = acp
    .client({ name: "test" })
    .onNotification("session/update", ({ params }) => void editor.updates.push(params.update))
    .onRequest("session/request_permission", async ({ params }) => {
      editor.asked.push(params);
      const kind = await editor.choose();
      return { outcome: { outcome: "selected", optionId: params.options.find((it) => it.kind === kind).optionId } };
    })
    .connect({ writable: stream.writable, readable: stream.readable.pipeThrough(new TransformStream({ transform })) });
  t.after(() => assert.deepEqual(editor.faults, []));
  editor.connection = connection;
  editor.ask = async (method, params) => {
    const reply = await connection.agent.request(method, params);
    check(`${REPLIES[method]}Response`, reply);
    return reply;
  };
  editor.prompt = (sessionId, text, ...more) => editor.ask("session/prompt", { sessionId, prompt: [{ type: "text", text }, ...more] });
  editor.all = (kind) => editor.updates.filter((update) => update.sessionUpdate === kind);
  editor.said = (whose) => editor.all(`${whose}_message_chunk`).map((update) => update.content.text).join("");
  assert.equal((await editor.ask("initialize", { protocolVersion: 1 })).protocolVersion, 1);
  return editor;
}

async function start(t, box) {
  const child = box.spawn(binary, ["acp"]);
  return Object.assign(await connect(t, acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout))), { child });
}

test("a turn has a plan, a diff and a permission request, and is loaded again", async (t) => {
  const box = await sandbox(t);
  box.write("a.py", "x = 1\ny = 2\n");
  const editor = await start(t, box);
  const { sessionId } = await editor.ask("session/new", { cwd: box.work, mcpServers: [] });
  box.script = [
    call("todo", { items: [{ text: "edit", status: "in_progress" }, { text: "look", status: "done" }] }),
    call("edit", { path: "a.py", old_text: "y = 2", new_text: "y = 3" }),
    call("bash", { command: "touch yes" }),
    call("bash", { command: "touch no" }),
    ["All ", "done."],
  ];
  editor.choose = () => (editor.asked.length === 1 ? "allow_once" : "reject_once");
  assert.equal((await editor.prompt(sessionId, "change y")).stopReason, "end_turn");
  assert.deepEqual([box.has("yes"), box.has("no"), editor.said("agent"), editor.said("user")], [true, false, "All done.", ""]);
  assert.deepEqual(editor.all("plan")[0].entries.map((it) => it.status), ["in_progress", "completed"]);
  const diff = editor.all("tool_call_update").flatMap((it) => it.content ?? []).find((it) => it.type === "diff");
  assert.deepEqual(diff, { type: "diff", path: `${box.work}/a.py`, oldText: "x = 1\ny = 2\n", newText: "x = 1\ny = 3\n" });
  assert.deepEqual(editor.asked.map((it) => it.toolCall.toolCallId), editor.all("tool_call").slice(2).map((it) => it.toolCallId));
  assert.ok(editor.all("available_commands_update")[0].availableCommands.some((it) => it.name === "undo"));

  editor.child.stdin.end();
  assert.deepEqual(await once(editor.child, "exit"), [0, null]);
  const later = await start(t, box);
  const { sessions } = await later.ask("session/list", { cwd: box.work });
  assert.deepEqual(sessions.map((it) => [it.sessionId, it.title]), [[sessionId, "change y"]]);
  await later.ask("session/load", { sessionId, cwd: box.work, mcpServers: [] });
  assert.deepEqual([later.said("user"), later.said("agent"), later.all("tool_call").length], ["change y", "All done.", 4]);
  await later.prompt(sessionId, "/undo");
  assert.equal(box.read("a.py"), "x = 1\ny = 2\n");
  await assert.rejects(later.ask("session/load", { sessionId: "missing", cwd: box.work, mcpServers: [] }), { code: -32002 });
});

test("a turn is cancelled, and the mode and the model change", async (t) => {
  const box = await sandbox(t);
  const editor = await start(t, box);
  const { sessionId, configOptions } = await editor.ask("session/new", { cwd: box.work, mcpServers: [] });
  box.script = [call("bash", { command: "touch a" }), call("write", { path: "a", content: "" })];
  const turn = editor.prompt(sessionId, "go");
  await until(() => editor.asked.length);
  await assert.rejects(editor.prompt(sessionId, "more"), /has not ended/);
  await editor.connection.agent.notify("session/cancel", { sessionId });
  assert.equal((await turn).stopReason, "cancelled");

  assert.deepEqual(configOptions[1].options.map((it) => it.value), ["lab/small", "lab/large"]);
  await editor.ask("session/set_mode", { sessionId, modeId: "plan" });
  const set = await editor.ask("session/set_config_option", { sessionId, configId: "model", value: "lab/large" });
  assert.deepEqual(set.configOptions.map((it) => it.currentValue), ["plan", "lab/large", "edits"]);
  await editor.prompt(sessionId, "write it");
  assert.deepEqual([box.has("a"), JSON.parse(box.requests.at(-1)).model], [false, "large"]);
  await assert.rejects(editor.ask("session/set_mode", { sessionId, modeId: "undo" }), { code: -32602 });
  await editor.ask("session/close", { sessionId });
  await assert.rejects(editor.prompt(sessionId, "more"), { code: -32002 });
});

test("the client's servers, buffers, links and images reach the model", async (t) => {
  const box = await sandbox(t);
  box.write("my notes.txt", "on disk");
  const editor = await start(t, box);
  const args = [new URL("../fixtures/mcp_server.py", import.meta.url).pathname, "plain"];
  const mcpServers = [{ name: "calc", command: "python3", args, env: [{ name: "LOG", value: `${box.home}/log` }] }];
  const { sessionId } = await editor.ask("session/new", { cwd: box.work, mcpServers });
  box.script = [call("mcp__calc__add", { a: 40, b: 2 })];
  editor.choose = () => "allow_once";
  await editor.prompt(
    sessionId,
    "see",
    { type: "resource_link", name: "notes", uri: `file://${box.work}/my%20notes.txt` },
    { type: "resource", resource: { uri: `file://${box.work}/new.py`, text: "not saved yet" } },
    { type: "image", mimeType: "image/png", data: "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==" },
  );
  for (const wanted of ["on disk", "not saved yet", "data:image/", '\\"sum\\":42']) assert.ok(box.requests.at(-1).includes(wanted), wanted);
});

test("over a WebSocket a question outlasts the connection", async (t) => {
  const box = await sandbox(t);
  const { url, token } = await box.serve();
  const address = `${url.replace("http", "ws")}/acp`;
  assert.match(`${await once(new WebSocket(address), "error")}`, /401/);
  const first = await connect(t, createWebSocketStream(address, { WebSocket, headers: { authorization: `Bearer ${token}` } }));
  const { sessionId } = await first.ask("session/new", { cwd: box.work, mcpServers: [] });
  box.script = [call("bash", { command: "touch a" }), "x".repeat(200000)];
  const turn = assert.rejects(first.prompt(sessionId, "go"));
  await until(() => first.asked.length);
  first.connection.close();
  await turn;

  const second = await connect(t, createWebSocketStream(address, { WebSocket, protocols: ["acp", `bearer.${token}`] }));
  second.choose = () => "allow_always";
  await second.ask("session/load", { sessionId, cwd: box.work, mcpServers: [] });
  await until(() => second.said("agent").length === 200000);
  assert.ok(box.has("a"));
  // Both sides send more than a buffer holds, at once.
  box.script = [Array(300).fill("y".repeat(1000))];
  const busy = second.prompt(sessionId, "again");
  await Promise.all([busy, ...Array.from({ length: 20 }, () => second.ask("session/list", { _meta: { pad: "z".repeat(100000) } }))]);
  second.connection.close();
});
