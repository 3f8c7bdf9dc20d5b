// The page: which view is shown, the connection, and the controls.

import { ApiError, Termigo } from "./client.js";
import { button, diffView, make, visible } from "./dom.js";
import { questionView } from "./question.js";
import { Transcript } from "./transcript.js";

/** @param {string} id */
const part = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
const [draft, scroller, search] = [part("draft"), part("scroller"), part("search")];
const transcript = new Transcript(part("transcript"));
const server = new Termigo(new URL(".", location.href).href, "");

/** @type {import("./client.js").Session | undefined} */
let session;
let link = new AbortController();
/** @type {File[]} */
let files = [];
/** @type {Map<number, HTMLElement>} */
const questions = new Map();
let isAtEnd = true;
let draftKey = "";

/** @param {string} text */
function warn(text) {
  part("warning").textContent = visible(text);
}

/** @param {"login" | "list" | "chat" | "changes"} view */
function showView(view) {
  document.body.dataset.view = view;
}

/** Runs what a control does, and says so if it fails. @param {() => Promise<unknown>} action */
async function attempt(action) {
  try {
    warn("");
    await action();
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) showView("login");
    else warn(error instanceof ApiError ? error.message : "termigo cannot be reached.");
  }
}

/** @param {number} time */
function age(time) {
  const minutes = Math.floor((Date.now() / 1000 - time) / 60);
  if (minutes < 60) return minutes < 1 ? "now" : `${minutes}m ago`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`;
}

/** @param {string} path */
const lastName = (path) => path.split("/").pop() || path;

async function listSessions() {
  const words = search.value;
  const rows = (await server.sessions(words)).map((it) => {
    const state = it.has_question ? make("b", "ask", "Waits for you · ") : make("b", "busy", it.is_busy ? "Working · " : "");
    const row = make("a", "", make("span", "", it.title || "No prompt yet"), make("small", "", state, `${lastName(it.workspace)} · ${age(it.time)}`));
    return Object.assign(row, { href: `#session=${it.id}` });
  });
  if (words === search.value) part("sessions").replaceChildren(...(rows.length ? rows : [make("p", "dim", words ? "Nothing matches." : "No sessions yet.")]));
}

function showQuestion() {
  const first = [...questions.values()].slice(0, 1);
  if (part("question").firstChild !== first[0]) part("question").replaceChildren(...first);
  document.title = first.length ? "? termigo" : "termigo";
}

/** @param {string} state */
function showState(state) {
  part("state").textContent = state;
  part("stop").hidden = !state;
  part("undo").hidden = Boolean(state);
  draft.placeholder = state ? "Type to steer" : "A task, or /help";
}

/** @param {import("./client.js").SessionEvent} event */
function show(event) {
  transcript.show(event);
  switch (event.type) {
    case "opened":
      history.replaceState(null, "", `#session=${event.session_id}`);
      sessionStorage.removeItem(draftKey);
      draftKey = `draft-${event.session_id}`;
      setDraft(draft.value);
      part("title").textContent = visible(lastName(event.workspace));
      questions.clear();
      isAtEnd = true;
      showState("");
      return showQuestion();
    case "ready":
      return warn("");
    case "status": {
      const used = event.window ? `${Math.round((event.context_tokens * 100) / event.window)}%` : "";
      const facts = [event.host, lastName(event.model), event.mode, event.approval, used, event.cost_usd ? `$${event.cost_usd.toFixed(2)}` : ""];
      return void (part("facts").textContent = visible(facts.filter(Boolean).join(" · ")));
    }
    case "begin":
      return showState("working");
    case "activity":
      return part("state").textContent && showState(event.activity);
    case "end":
      return showState("");
    case "ask":
      questions.set(event.id, questionView(event.question, (answer) => attempt(async () => session?.answer(event.id, answer))));
      return showQuestion();
    case "settled":
      questions.delete(event.id);
      return showQuestion();
    case "returned":
      return draft.value.includes(event.text) || setDraft(`${event.text}\n${draft.value}`.trim());
    case "waiting": {
      const rows = [...event.steering.map((text) => `Next step: ${text}`), ...event.queued.map((text) => `Queued: ${text}`)];
      const held = event.is_held ? [button("Run the queue", "", () => attempt(async () => session?.post("queue/run")))] : [];
      return part("waiting").replaceChildren(...rows.slice(0, 3).map((text) => make("p", "dim", text)), ...held);
    }
  }
}

/** A sleeping phone's connection dies without a word, so each return gets a new one. */
function connect() {
  link.abort();
  link = new AbortController();
  if (document.hidden) return;
  const onBreak = (/** @type {unknown} */ error) => warn(error instanceof ApiError ? error.message : "Reconnecting…");
  attempt(async () => {
    if (document.body.dataset.view === "list") await listSessions();
    for await (const event of session?.events({ signal: link.signal, onBreak }) ?? []) show(event);
  });
}

function route() {
  const place = new URLSearchParams(location.hash.slice(1));
  const [token, id] = [place.get("token"), place.get("session")];
  if (token) {
    localStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname);
  }
  server.token = localStorage.getItem("token") ?? "";
  showView(id === null ? "list" : place.has("changes") ? "changes" : "chat");
  if (id === null) part("title").textContent = "termigo";
  if (id !== session?.id) {
    session = id ? server.session(id) : undefined;
    for (const name of ["facts", "waiting"]) part(name).replaceChildren();
    if (id === "") part("title").textContent = "New session";
    draftKey = `draft-${id}`;
    setDraft(sessionStorage.getItem(draftKey) ?? "");
    setFiles([]);
    transcript.clear();
    questions.clear();
    showQuestion();
    showState("");
  }
  if (place.has("changes")) attempt(showChanges);
  connect();
}

async function showChanges() {
  part("changes").replaceChildren();
  const { diff, note } = (await session?.diff()) ?? { diff: "", note: "Nothing has changed yet." };
  part("changes").replaceChildren(diff ? diffView(diff) : make("p", "dim", note));
}

/** @param {string} text */
function setDraft(text) {
  if (draft.value !== text) draft.value = text;
  sessionStorage.setItem(draftKey, text);
  draft.style.height = "";
  if (text) draft.style.height = `${draft.scrollHeight + 2}px`;
}

/** @param {File[]} chosen */
function setFiles(chosen) {
  files = chosen;
  part("files").replaceChildren(...files.map((file) => button(`${file.name} ✕`, "", () => setFiles(files.filter((other) => other !== file)))));
}

/** The draft stays until termigo has it. */
async function send() {
  const text = draft.value;
  if (part("send").disabled || (!text.trim() && !files.length)) return;
  part("send").disabled = true;
  await attempt(async () => {
    if (!session) {
      session = await server.create();
      connect();
    }
    const [target, words] = [session, [text.trim()]];
    for (const file of files) words.push(await target.upload(file, file.name));
    await target.steer(words.join(" "));
    setDraft(draft.value.replace(text, ""));
    setFiles([]);
    isAtEnd = true;
  });
  part("send").disabled = false;
}

part("back").onclick = () => (location.hash = document.body.dataset.view === "changes" ? `session=${session?.id ?? ""}` : "");
part("new").onclick = () => (location.hash = "session=");
part("diff").onclick = () => (location.hash = `session=${session?.id ?? ""}&changes`);
part("send").onclick = send;
part("stop").onclick = () => attempt(async () => session?.interrupt());
part("undo").onclick = () => confirm("Take back the last turn, and its changes to files?") && attempt(async () => session?.steer("/undo"));
part("attach").onclick = () => part("picker").click();
part("picker").onchange = () => {
  setFiles([...files, ...(part("picker").files ?? [])]);
  part("picker").value = "";
};
part("enter").onclick = () => (location.hash = `token=${part("token").value.trim().replace(/.*#token=/, "")}`);
search.oninput = () => attempt(listSessions);
draft.oninput = () => setDraft(draft.value);
draft.onpaste = (paste) => setFiles([...files, ...(paste.clipboardData?.files ?? [])]);
draft.onkeydown = (key) => {
  // On a phone, Enter is the only way to a new line.
  if (key.key !== "Enter" || key.shiftKey || key.isComposing || !matchMedia("(pointer: fine)").matches) return;
  key.preventDefault();
  send();
};

// The view follows the end of the conversation, unless the reader has scrolled back.
let lastTop = 0;
scroller.onscroll = () => {
  isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40 || (isAtEnd && scroller.scrollTop >= lastTop);
  lastTop = scroller.scrollTop;
};
const follower = new ResizeObserver(() => isAtEnd && scroller.scrollTo(0, scroller.scrollHeight));
for (const node of [scroller, transcript.node]) follower.observe(node);

addEventListener("hashchange", route);
addEventListener("online", connect);
document.addEventListener("visibilitychange", connect);
route();
