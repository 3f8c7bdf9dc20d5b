//! A stand-in for Telegram's Bot API, which holds a bot to the documented limits.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::{Duration, Instant},
};

use super::{Request, Response, Sandbox, Server, Step, Value, json, respond, wait_until};

pub const BOT_TOKEN: &str = "123456:bot-token-for-the-tests";

#[derive(Default)]
pub struct State {
    /// Each message as it stands now, with `chat_id` and `edits`. A file has `name` and `text`.
    pub messages: Vec<Value>,
    pub toasts: Vec<String>,
    pub violations: Vec<String>,
    /// The next message is answered with 429 and so many seconds.
    pub throttle: Option<u64>,
    /// As if no confirmation arrived.
    pub is_forgetful: bool,
    pub updates: Vec<Value>,
    count: u64,
    earliest: HashMap<i64, Instant>,
}

pub struct BotApi(Arc<Mutex<State>>);

fn ok(result: Value) -> Response {
    respond(200, json!({"ok": true, "result": result}).to_string())
}

impl State {
    fn refuse(&mut self, why: &str) -> Response {
        self.violations.push(why.into());
        respond(400, json!({"ok": false, "description": why}).to_string())
    }

    fn problem(fields: &Value) -> Option<&'static str> {
        let text = fields["text"].as_str().unwrap_or("none");
        let (units, entities) =
            (text.encode_utf16().count() as u64, fields["entities"].as_array().cloned().unwrap_or_default());
        let is_inside =
            |it: &Value| it["length"] != 0 && it["offset"].as_u64().unwrap() + it["length"].as_u64().unwrap() <= units;
        let mut buttons = fields["reply_markup"]["inline_keyboard"]
            .as_array()
            .into_iter()
            .flatten()
            .flat_map(|row| row.as_array().unwrap());
        [
            (text.trim().is_empty(), "message text is empty"),
            (units > 4096, "message is too long"),
            (entities.len() > 100 || !entities.iter().all(is_inside), "wrong entities"),
            (fields.get("parse_mode").is_some(), "markup is not checked here"),
            (
                buttons.any(|it| it["text"] == "" || it["callback_data"].as_str().unwrap().len() > 64),
                "BUTTON_DATA_INVALID",
            ),
        ]
        .into_iter()
        .find_map(|(holds, problem)| holds.then_some(problem))
    }

    fn take_message(&mut self, mut fields: Value) -> Response {
        let (chat, now) = (fields["chat_id"].as_i64().unwrap(), Instant::now());
        if self
            .earliest
            .insert(chat, now + Duration::from_secs(self.throttle.unwrap_or(1)))
            .is_some_and(|earliest| now < earliest)
        {
            return self.refuse("too many requests");
        } else if let Some(seconds) = self.throttle.take() {
            return respond(429, json!({"ok": false, "parameters": {"retry_after": seconds}}).to_string());
        } else if let Some(problem) = Self::problem(&fields) {
            return self.refuse(problem);
        }
        let Some(old) = self.messages.iter_mut().find(|old| old["message_id"] == fields["message_id"]) else {
            self.count += 1;
            (fields["message_id"], fields["edits"]) = (self.count.into(), 0.into());
            self.messages.push(fields.clone());
            return ok(fields);
        };
        if fields.as_object().unwrap().iter().all(|(name, value)| old[name] == *value) {
            return self.refuse("message is not modified");
        }
        old.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        old["edits"] = (old["edits"].as_u64().unwrap() + 1).into();
        ok(old.clone())
    }
}

fn answer(state: &Mutex<State>, request: &Request) -> Response {
    if request.path == format!("/file/bot{BOT_TOKEN}/photos/1.png") {
        let mut bytes = Vec::new();
        png::Encoder::new(&mut bytes, 1, 1).write_header().unwrap().write_image_data(&[0]).unwrap();
        return respond(200, bytes);
    }
    let Some(method) = request.path.strip_prefix(&format!("/bot{BOT_TOKEN}/")) else {
        return respond(401, r#"{"ok":false,"description":"Unauthorized"}"#);
    };
    if method == "getUpdates" {
        for _ in 0..20 {
            let mut state = state.lock().unwrap();
            let offset = request.body["offset"].as_u64().filter(|_| !state.is_forgetful);
            state.updates.retain(|update| update["update_id"].as_u64() >= offset);
            let is_new =
                state.updates.iter().any(|update| update["update_id"].as_u64() >= request.body["offset"].as_u64());
            if is_new {
                return ok(state.updates.clone().into());
            }
            drop(state);
            thread::sleep(Duration::from_millis(20));
        }
        return ok(json!([]));
    }
    let mut state = state.lock().unwrap();
    match method {
        "getMe" => ok(json!({"username": "test_bot"})),
        "setMyCommands" => ok(true.into()),
        "getFile" => ok(json!({"file_path": "photos/1.png"})),
        "answerCallbackQuery" => {
            state.toasts.push(request.body["text"].as_str().unwrap().into());
            ok(true.into())
        }
        "sendDocument" => {
            let boundary = format!("\r\n--{}", request.headers["content-type"].split_once("boundary=").unwrap().1);
            let parts: Vec<_> = request.raw.split(&boundary).filter_map(|part| part.split_once("\r\n\r\n")).collect();
            let (chat, name) = (parts[0].1.parse::<i64>().unwrap(), parts[1].0.split('"').nth(3));
            state.take_message(json!({"chat_id": chat, "name": name, "content": parts[1].1}))
        }
        "sendMessage" | "editMessageText" | "editMessageReplyMarkup" => state.take_message(request.body.clone()),
        _ => state.refuse("no such method"),
    }
}

impl BotApi {
    pub fn start(sandbox: &mut Sandbox) -> Self {
        let (server, state) = (Server::start(), Arc::<Mutex<State>>::default());
        server.script(
            (0..20_000)
                .map(|_| state.clone())
                .map(|state| -> Step { Box::new(move |request| answer(&state, request)) }),
        );
        sandbox.set("TELEGRAM_API_URL", &server.url);
        sandbox.set("TELEGRAM_BOT_TOKEN", BOT_TOKEN);
        Self(state)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn push(&self, kind: &str, mut content: Value) {
        let mut state = self.state();
        state.count += 1;
        content["message_id"] = state.count.into();
        let update = json!({"update_id": state.count, kind: content});
        state.updates.push(update);
    }

    /// A chat with a negative id is a group.
    pub fn post(&self, chat: i64, mut message: Value) {
        message["chat"] = json!({"id": chat, "type": if chat < 0 { "group" } else { "private" }});
        self.push("message", message);
    }

    pub fn write(&self, chat: i64, text: &str) {
        self.post(chat, json!({"text": text}));
    }

    pub fn press(&self, chat: i64, message: &Value, label: &str) {
        let rows = message["reply_markup"]["inline_keyboard"].as_array().unwrap();
        let button =
            rows.iter().flat_map(|row| row.as_array().unwrap()).find(|button| button["text"] == label).unwrap();
        self.push(
            "callback_query",
            json!({"id": "1", "data": button["callback_data"], "message": {"chat": {"id": chat, "type": "private"}}}),
        );
    }

    /// The message that holds this text, or is a file of this name.
    #[track_caller]
    pub fn expect(&self, wanted: &str) -> Value {
        let is_it = |message: &&Value| {
            message["name"] == wanted || message["text"].as_str().is_some_and(|text| text.contains(wanted))
        };
        wait_until(wanted, || self.state().messages.iter().any(|message| is_it(&message)));
        self.state().messages.iter().rfind(is_it).unwrap().clone()
    }
}

impl Drop for BotApi {
    fn drop(&mut self) {
        match thread::panicking() {
            true => drop(std::io::Write::write_all(
                &mut std::io::stderr(),
                format!("{:#}", json!(self.state().messages)).as_bytes(),
            )),
            false => assert_eq!(self.state().violations, [""; 0]),
        }
    }
}
