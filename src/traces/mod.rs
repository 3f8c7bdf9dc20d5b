//! Spans of turns, model calls and tools, sent as OTLP over HTTP in JSON. Only with an endpoint is there a `Tracer`.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    config::{Redactor, Settings, Url, expand},
    net::{Client, Request},
    platform::{Task, spawn},
    protocol::{Lenient, clip},
};

const MAX_CONTENT_BYTES: usize = 16 << 10;
/// A long turn sends its spans as it goes.
const BATCH: usize = 64;
const MAX_UNSENT_BATCHES: u32 = 8;
const MAX_TIME: Duration = Duration::from_secs(10);
const EXIT_WAIT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 64 << 10;

pub struct Tracer {
    request: Request,
    settings: Rc<Settings>,
    redactor: Redactor,
    /// Of the running turn and of its own span.
    ids: Cell<(u128, u64)>,
    spans: RefCell<Vec<Value>>,
    sending: Cell<Option<Task>>,
    unsent: Cell<u32>,
    failure: RefCell<Option<String>>,
}

pub struct Span<'a> {
    /// `invoke_agent`, `chat` or `execute_tool`, as OpenTelemetry names them.
    pub operation: &'a str,
    pub subject: &'a str,
    pub session: &'a str,
    pub began: Timestamp,
    pub has_failed: bool,
    pub attributes: Value,
    /// What went in and what came out.
    pub content: [&'a str; 2],
}

fn attribute((key, value): (&String, &Value)) -> Option<Value> {
    let value = match value {
        Value::Null => return None,
        Value::Number(number) if number.is_f64() => json!({"doubleValue": number}),
        Value::Number(number) => json!({"intValue": number}),
        other => json!({"stringValue": other.spelled()}),
    };
    Some(json!({"key": key, "value": value}))
}

impl Tracer {
    pub fn new(settings: &Rc<Settings>, redactor: &Redactor) -> Result<Option<Rc<Self>>> {
        let Some(Url(endpoint)) = &settings.traces.endpoint else { return Ok(None) };
        let headers = settings.traces.headers.iter().map(|(name, value)| Ok((name.0.clone(), expand(value)?)));
        let mut headers: Vec<_> = headers.collect::<Result<_>>().context("traces.headers")?;
        redactor.learn_from(&headers);
        headers.push(("content-type".into(), "application/json".into()));
        let (base, query) = endpoint.split_at(endpoint.find('?').unwrap_or(endpoint.len()));
        let url = format!("{}/v1/traces{query}", base.trim_end_matches('/').trim_end_matches("/v1/traces"));
        let (request, (ids, spans, sending, unsent, failure)) =
            (Request { url, headers, body: None }, Default::default());
        let (settings, redactor) = (settings.clone(), redactor.clone());
        Ok(Some(Rc::new(Self { request, settings, redactor, ids, spans, sending, unsent, failure })))
    }

    pub fn begin_turn(&self) {
        self.ids.set((fastrand::u128(1..), fastrand::u64(1..)));
    }

    /// It ends now. A turn's comes last.
    pub fn add(self: &Rc<Self>, span: Span) {
        let Span { operation, subject, session, began, has_failed, mut attributes, content } = span;
        let is_turn = operation == "invoke_agent";
        let (trace, parent) = Some(self.ids.get()).filter(|ids| ids.0 != 0).unwrap_or_else(|| (fastrand::u128(1..), 0));
        (attributes["gen_ai.operation.name"], attributes["session.id"]) = (operation.into(), session.into());
        for (key, text) in
            ["input.value", "output.value"].into_iter().zip(content).filter(|_| self.settings.traces.content)
        {
            attributes[key] = clip(&self.redactor.redact(text.into()), MAX_CONTENT_BYTES).into();
        }
        let mut spans = self.spans.borrow_mut();
        spans.push(json!({
            "traceId": format!("{trace:032x}"),
            "spanId": format!("{:016x}", if is_turn { parent } else { fastrand::u64(1..) }),
            "parentSpanId": if is_turn || parent == 0 { String::new() } else { format!("{parent:016x}") },
            "name": format!("{operation} {subject}"),
            "kind": if operation == "chat" { 3 } else { 1 },
            "startTimeUnixNano": began.as_nanosecond().to_string(),
            "endTimeUnixNano": Timestamp::now().as_nanosecond().to_string(),
            "attributes": Vec::from_iter(attributes.fields().filter_map(attribute)),
            "status": {"code": if has_failed { 2 } else { 0 }},
        }));
        if is_turn || parent == 0 || spans.len() >= BATCH {
            self.send(std::mem::take(&mut spans));
        }
        is_turn.then(|| self.ids.take());
    }

    /// No turn waits for it.
    fn send(self: &Rc<Self>, spans: Vec<Value>) {
        if self.unsent.get() >= MAX_UNSENT_BATCHES {
            return drop(self.failure.replace(Some("the endpoint is too slow".into())));
        }
        let service = json!({"service.name": "termigo", "service.version": env!("CARGO_PKG_VERSION")});
        let resource = json!({"attributes": Vec::from_iter(service.fields().filter_map(attribute))});
        let body = json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "termigo"}, "spans": spans}]}]});
        let (tracer, earlier) = (self.clone(), self.sending.take());
        let request = Request { body: Some(body.to_string().into()), ..self.request.clone() };
        self.unsent.update(|count| count + 1);
        self.sending.set(Some(spawn(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            let post = async {
                let mut client = Client::new(&tracer.settings);
                let mut response = client.send(request).await?;
                ensure!(response.is_success(), "the endpoint answered HTTP {}", response.status);
                Ok(response.bytes(MAX_ANSWER_BYTES).await?)
            };
            if let Err(error) = timeout(MAX_TIME, post).await.context("the endpoint is silent").flatten() {
                tracer.failure.replace(Some(error.to_string()));
            }
            tracer.unsent.update(|count| count - 1);
        })));
    }

    /// A sentence, if spans have been lost since the last look.
    pub fn take_failure(&self) -> Option<String> {
        self.failure
            .take()
            .map(|why| self.redactor.redact(format!("traces were not sent: {why}; check the setting `traces`")))
    }

    pub async fn finish(&self) -> Option<String> {
        if timeout(EXIT_WAIT, self.sending.take()?).await.is_err() {
            self.failure.replace(Some("the endpoint is too slow".into()));
        }
        self.take_failure()
    }
}
