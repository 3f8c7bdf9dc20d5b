// A client for `termigo serve`, for browsers and Node 20 or later. /openapi.json has every route.

/**
 * @typedef {{input_tokens: number, output_tokens: number, cached_tokens: number, cost_usd?: number}} Usage
 * @typedef {{session_id: string, model: string, mode: Mode, approval: string, context_tokens: number,
 *   window: number | null, cost_usd: number | null, host?: string}} Status
 * @typedef {"build" | "plan" | "explore"} Mode
 * @typedef {{steering: string[], queued: string[], is_held: boolean}} Waiting
 * @typedef {{tool: string, subject: string, reason: string, diff: string | null, rules: string[]}} Approval
 * @typedef {{approval: Approval}
 *   | {open: {text: string, options: string[]}}
 *   | {pick: {title: string, choices: {value: string, label: string, note: string}[], takes_other: boolean}}
 *   | {line: {title: string, is_secret: boolean}}} Question
 * @typedef {"nothing" | {text: string} | {diff: string} | {verbatim: string} | {rows: [string, string][]}} Report
 * @typedef {{type: "end", session_id: string, stop_reason: string, text: string, usage: Usage, error?: string}} End
 * @typedef {{type: "text" | "reasoning" | "entered" | "returned", text: string}
 *   | {type: "notice" | "error", message: string}
 *   | {type: "opened", session_id: string, workspace: string}
 *   | {type: "tool_call", id: string, name: string, arguments: Record<string, unknown>}
 *   | {type: "tool_start", id: string, tool: string, subject: string}
 *   | {type: "tool_output", id: string, text: string}
 *   | {type: "tool_result", id: string, is_error: boolean, summary: string, output: string, diff?: string}
 *   | {type: "ask", id: number, question: Question}
 *   | {type: "settled", id: number}
 *   | {type: "retry", attempt: number, delay_ms: number, reason: string}
 *   | {type: "report", report: Report}
 *   | {type: "plan", todos: {text: string, status: "pending" | "in_progress" | "done"}[]}
 *   | {type: "activity", activity: "working" | "compacting" | "offline"}
 *   | {type: "begin" | "ready" | "look" | "request"}
 *   | ({type: "usage"} & Usage) | ({type: "status"} & Status) | ({type: "waiting"} & Waiting) | End} SessionEvent
 * @typedef {{id: string, title: string, workspace: string, time: number, is_busy: boolean, has_question: boolean}} Summary
 * @typedef {{id: string, title: string, workspace: string, is_busy: boolean, status: Status, waiting: Waiting,
 *   questions: {id: number, question: Question}[]}} About
 * @typedef {{role: "user" | "assistant" | "tool" | "note", text: string}} Message
 * @typedef {{number: number, kind: string, label: string, time: number}} Checkpoint
 * @typedef {{id: string, is_command: boolean, title: string, state: string, result: string}} Task
 * @typedef {{body?: object, signal?: AbortSignal}} Sending
 */

const MAX_RETRY_MS = 15000;

export class ApiError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * termigo ends each line with a line feed, and puts each event's data on one.
 * @param {Response} response
 * @returns {AsyncGenerator<{id: string | undefined, event: SessionEvent}>}
 */
async function* readEvents(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  /** @type {string | undefined} */
  let id;
  try {
    for (let piece; (piece = (await reader?.read())?.value) !== undefined; ) {
      const lines = piece.split("\n");
      lines[0] = unread + lines[0];
      unread = lines.pop() ?? "";
      for (const line of lines) {
        if (line.startsWith("id: ")) id = line.slice(4);
        if (line.startsWith("data: ")) yield { id, event: JSON.parse(line.slice(6)) };
        if (line === "") id = undefined;
      }
    }
  } finally {
    reader?.cancel().catch(() => {});
  }
}

export class Termigo {
  /** @param {string} url such as http://127.0.0.1:4096 @param {string} token */
  constructor(url, token) {
    this.url = url.replace(/\/$/, "");
    this.token = token;
  }

  /** @param {"GET" | "POST"} method @param {string} path under /api/v1/ @param {Sending} [sending] */
  async send(method, path, { body, signal } = {}) {
    const isFile = body instanceof Blob;
    const response = await fetch(`${this.url}/api/v1/${path}`, {
      method,
      signal,
      headers: { authorization: `Bearer ${this.token}`, "content-type": isFile ? "application/octet-stream" : "application/json" },
      body: isFile ? body : body && JSON.stringify(body),
    });
    if (response.ok) return response;
    const reply = await response.json().catch(() => ({}));
    throw new ApiError(response.status, reply.error ?? `HTTP ${response.status}`);
  }

  /** @param {"GET" | "POST"} method @param {string} path @param {object} [body] @returns {Promise<any>} */
  async call(method, path, body) {
    return (await this.send(method, path, { body })).json();
  }

  /** @returns {Promise<Summary[]>} */
  async sessions(search = "") {
    return (await this.call("GET", `sessions?search=${encodeURIComponent(search)}`)).sessions;
  }

  /** In the server's folder, unless another is given. */
  async create(workspace = "") {
    return this.session((await this.call("POST", "sessions", { workspace })).id);
  }

  /** @param {string} id */
  session(id) {
    return new Session(this, id);
  }

  /**
   * @param {"models" | "tools" | "skills" | "agents" | "commands"} what
   * @returns {Promise<{name: string, description: string}[]>}
   */
  async list(what) {
    return (await this.call("GET", what))[what];
  }
}

export class Session {
  /** @param {Termigo} server @param {string} id */
  constructor(server, id) {
    this.server = server;
    this.id = id;
    /**
     * Where `events` goes on from.
     * @type {string | undefined}
     */
    this.lastEventId = undefined;
  }

  /** @param {string} route */
  path(route) {
    return `sessions/${encodeURIComponent(this.id)}/${route}`;
  }

  /** @param {string} route */
  get(route) {
    return this.server.call("GET", this.path(route));
  }

  /** @param {string} route @param {object} [body] */
  post(route, body) {
    return this.server.call("POST", this.path(route), body);
  }

  /**
   * Resolves at the turn's end. Its approvals wait until some client answers them.
   * @param {string} prompt @param {{mode?: Mode, autonomous?: boolean}} [options] @returns {Promise<End>}
   */
  prompt(prompt, options) {
    return this.post("prompt", { ...options, prompt, stream: false });
  }

  /**
   * The events of one turn.
   * @param {string} prompt @param {{mode?: Mode, autonomous?: boolean}} [options] @returns {AsyncGenerator<SessionEvent>}
   */
  async *stream(prompt, options) {
    const response = await this.server.send("POST", this.path("prompt"), { body: { ...options, prompt } });
    for await (const { event } of readEvents(response)) {
      yield event;
      if (event.type === "end") return;
    }
    throw new ApiError(503, "the session was closed");
  }

  /**
   * The session as it stands, from `opened` to `ready`, and then all that happens, until the signal aborts.
   * After a broken connection it goes on where it was; if it cannot, `opened` comes again.
   * @param {{signal?: AbortSignal, onBreak?: (error: unknown) => void}} [options] @returns {AsyncGenerator<SessionEvent>}
   */
  async *events({ signal, onBreak } = {}) {
    for (let delay = 250; !signal?.aborted; delay = Math.min(delay * 2, MAX_RETRY_MS)) {
      try {
        const path = this.path("events/stream") + (this.lastEventId ? `?after=${this.lastEventId}` : "");
        for await (const { id, event } of readEvents(await this.server.send("GET", path, { signal }))) {
          if (signal?.aborted) return;
          if (event.type === "opened") this.id = event.session_id;
          this.lastEventId = id;
          delay = 250;
          yield event;
        }
        onBreak?.(undefined);
      } catch (error) {
        if (signal?.aborted) return;
        if (error instanceof ApiError && error.status < 500 && error.status !== 409) throw error;
        onBreak?.(error);
      }
      await new Promise((resume) => setTimeout(resume, delay));
    }
  }

  /**
   * As if typed: it joins the running turn or starts one, and `/commands` and `!commands` run.
   * @param {string} prompt @returns {Promise<void>}
   */
  async steer(prompt) {
    await this.post("steer", { prompt });
  }

  /** @param {string} prompt @returns {Promise<Waiting>} */
  queue(prompt) {
    return this.post("queue", { prompt });
  }

  /** @returns {Promise<void>} */
  async interrupt() {
    await this.post("interrupt");
  }

  /**
   * An approval takes "yes", "always", "no" or "no, COMMENT". Leaving it out declines any question.
   * @param {number} id @param {string} [answer] @returns {Promise<void>}
   */
  async answer(id, answer) {
    await this.post(`questions/${id}`, { answer });
  }

  /**
   * Resolves to the `@path` that attaches the file to a prompt.
   * @param {Blob} file @param {string} name @returns {Promise<string>}
   */
  async upload(file, name) {
    return (await this.post(`files?name=${encodeURIComponent(name)}`, file)).mention;
  }

  /** @returns {Promise<About>} */
  about() {
    return this.get("status");
  }

  /** @returns {Promise<Message[]>} */
  async messages() {
    return (await this.get("messages")).messages;
  }

  /** @param {string} [of] session, turn, git or a checkpoint @returns {Promise<{diff: string, note: string}>} */
  diff(of = "") {
    return this.get(`diff?of=${encodeURIComponent(of)}`);
  }

  /** @returns {Promise<Checkpoint[]>} */
  async checkpoints() {
    return (await this.get("checkpoints")).checkpoints;
  }

  /** @returns {Promise<Task[]>} */
  async tasks() {
    return (await this.get("tasks")).tasks;
  }

  /** @returns {Promise<End>} */
  undo() {
    return this.post("undo");
  }

  /** @returns {Promise<End>} */
  redo() {
    return this.post("redo");
  }

  /** @param {number} checkpoint @returns {Promise<End>} */
  restore(checkpoint) {
    return this.post(`checkpoints/${checkpoint}/restore`);
  }

  /** @returns {Promise<Session>} */
  async fork() {
    return this.server.session((await this.post("fork")).id);
  }
}
