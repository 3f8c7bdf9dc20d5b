//! A termigo that runs until it is stopped, and a client for `termigo serve`.

use std::{
    io::{BufRead, BufReader, Lines},
    process::{Child, ChildStdout, Stdio},
};

use nix::sys::signal::Signal;
use ureq::{Agent, BodyReader, http};

use super::{PATIENCE, Sandbox, Value, json, kill, wait_until};

pub const TOKEN: &str = "a-token-for-the-tests";

pub struct Daemon {
    pub child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Daemon {
    pub fn start(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        let mut child = sandbox.command(arguments).stderr(Stdio::inherit()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// The rest of the next line that starts so.
    pub fn line(&mut self, start: &str) -> String {
        self.output.find_map(|line| line.unwrap().strip_prefix(start).map(str::to_owned)).expect("it has ended")
    }

    pub fn stop(mut self, signal: Signal) {
        kill(self.child.id(), signal);
        self.child.wait().unwrap();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub struct Served {
    pub daemon: Daemon,
    pub address: String,
    pub token: String,
}

pub struct Events(Lines<BufReader<BodyReader<'static>>>);

impl Served {
    pub fn start(sandbox: &Sandbox, flags: &[&str]) -> Self {
        let mut daemon = Daemon::start(sandbox, &[&["serve", "--port", "0"], flags].concat());
        let link = daemon.line("http://");
        let (address, token) = link.split_once('/').unwrap();
        Self { daemon, address: address.into(), token: token.strip_prefix("#token=").unwrap_or(TOKEN).into() }
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> http::Response<ureq::Body> {
        let config = Agent::config_builder().proxy(None).http_status_as_error(false).timeout_per_read(Some(PATIENCE));
        let request = http::Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let agent = config.build().new_agent();
        if method == "GET" { agent.run(request.body(()).unwrap()) } else { agent.run(request.body(body).unwrap()) }
            .unwrap()
    }

    fn signed(&self, method: &str, route: &str, more: &[(&str, &str)], body: &[u8]) -> http::Response<ureq::Body> {
        let bearer = format!("Bearer {}", self.token);
        self.send(method, &format!("/api/v1/{route}"), &[&[("authorization", bearer.as_str())], more].concat(), body)
    }

    pub fn call(&self, method: &str, route: &str, body: impl AsRef<[u8]>) -> (u16, Value) {
        let response = self.signed(method, route, &[], body.as_ref());
        (
            response.status().as_u16(),
            serde_json::from_reader(BufReader::new(response.into_body().into_reader())).unwrap(),
        )
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Value {
        let (status, value) = self.call("GET", route, "");
        assert_eq!(status, 200, "{value}");
        value
    }

    #[track_caller]
    pub fn post(&self, route: &str, body: Value) -> Value {
        let (status, value) = self.call("POST", route, body.to_string());
        assert_eq!(status, 200, "{value}");
        value
    }

    /// The route of a new session.
    pub fn session(&self) -> String {
        format!("sessions/{}", self.post("sessions", json!({}))["id"].as_str().unwrap())
    }

    #[track_caller]
    pub fn prompt(&self, session: &str, text: &str) -> Value {
        self.post(&format!("{session}/prompt"), json!({"prompt": text, "stream": false}))
    }

    pub fn stream(&self, session: &str, text: &str) -> Events {
        Events::of(self.signed(
            "POST",
            &format!("{session}/prompt"),
            &[],
            json!({"prompt": text}).to_string().as_bytes(),
        ))
    }

    pub fn events(&self, session: &str, after: Option<u64>) -> Events {
        let after = after.map(|id| id.to_string());
        let header = after.as_deref().map(|id| ("last-event-id", id));
        Events::of(self.signed("GET", &format!("{session}/events/stream"), header.as_slice(), b""))
    }

    /// The session's state, once that holds.
    pub fn await_state(&self, session: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_until("the session is so", || holds(&self.get(session)));
        self.get(session)
    }
}

impl Events {
    fn of(response: http::Response<ureq::Body>) -> Self {
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self(BufReader::new(response.into_body().into_reader()).lines())
    }

    /// Up to the first of that type, each with its id as `_id`.
    pub fn until(&mut self, kind: &str) -> Vec<Value> {
        let (mut events, mut id) = (Vec::new(), None);
        for line in self.0.by_ref().map(Result::unwrap) {
            id = line.strip_prefix("id: ").map(|id| id.parse::<u64>().unwrap()).or(id);
            if let Some(data) = line.strip_prefix("data: ") {
                let mut event: Value = serde_json::from_str(data).unwrap();
                event["_id"] = id.take().into();
                events.push(event);
                if events[events.len() - 1]["type"] == kind {
                    return events;
                }
            }
        }
        panic!("no {kind} came: {events:#?}")
    }
}
