//! Sending a reply's tool calls to the far end, and closing those that a broken connection leaves open.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, VecDeque},
    time::Instant,
};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{
    agent::{Agent, gate::NOT_RUN},
    protocol::ToolCall,
    provider::Finish,
    remote::Lost,
    tools::{self, Output, Post},
};

const MAY_HAVE_RUN: &str =
    "This may have run, in whole or in part, and is not repeated. Look at how things stand before you try again.";

/// A call's tool and subject, and when it began if that is traced.
type Started = (String, String, Option<Timestamp>);

#[derive(Default)]
pub(super) struct Open {
    /// Those whose results are yet to come, in that order.
    pub awaited: RefCell<VecDeque<ToolCall>>,
    pub started: RefCell<HashMap<String, Started>>,
    /// A result could not be put in the log, which stops the others.
    pub trouble: Cell<Option<anyhow::Error>>,
    pub stop: RefCell<CancellationToken>,
}

impl Agent {
    fn post_of(&self, call: &ToolCall, cancel: &CancellationToken) -> Post {
        let post = |arguments| tools::post(&call.name, arguments, &self.context(&call.id, cancel));
        call.parsed_arguments().map_or(Post::Near, post)
    }

    /// Neighbours that are far travel together.
    pub(in crate::agent) async fn run_near_and_far(
        &self,
        mut calls: &[ToolCall],
        finish: Finish,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let is_near = |call: &ToolCall| self.post_of(call, cancel) == Post::Near;
        while let Some(is_first_near) = calls.first().map(is_near) {
            let (batch, rest) = calls.split_at(calls.iter().take_while(|call| is_near(call) == is_first_near).count());
            calls = rest;
            if is_first_near {
                self.run_here(batch, finish, cancel).await?;
                continue;
            }
            let Some((lost, left)) = self.run_far(batch, cancel).await? else { continue };
            for call in left {
                let lost = match self.post_of(&call, cancel) {
                    Post::FarReading { .. } => match self.run_far(std::slice::from_ref(&call), cancel).await? {
                        Some((again, left)) if !left.is_empty() => format!("No result: {again}."),
                        _ => continue,
                    },
                    _ => format!("No result: {lost}, which ends its commands. {MAY_HAVE_RUN}"),
                };
                self.close_call(&call, Output::error(lost).summed_up("connection lost"))?;
            }
        }
        Ok(())
    }

    /// If the connection breaks, gives word of that and the calls that have no result.
    async fn run_far(&self, calls: &[ToolCall], cancel: &CancellationToken) -> Result<Option<(String, Vec<ToolCall>)>> {
        let (open, stop) = (&self.twin.calls, cancel.child_token());
        open.awaited.replace(calls.iter().cloned().collect());
        open.stop.replace(stop.clone());
        let (began, asked_ms) = (Instant::now(), self.stopwatch.so_far().questions_ms);
        let ran = async {
            anyhow::ensure!(!cancel.is_cancelled(), NOT_RUN);
            let posts = Vec::from_iter(calls.iter().map(|call| self.post_of(call, cancel)));
            let task = posts
                .contains(&Post::FarReading { needs_task: true })
                .then(|| self.session.borrow().state.task().to_owned());
            let key = posts.contains(&Post::Far).then(|| self.far_checkpoint()).transpose()?.flatten();
            let calls = Vec::from_iter(calls.iter().map(|call| [&call.id, &call.name, &call.arguments]));
            self.await_far(
                "calls",
                json!({"calls": calls, "key": key, "task": task.map(|task| self.user.redactor.redact(task))}),
                &stop,
            )
            .await
        };
        let ran = ran.await;
        let elapsed_ms = began.elapsed().as_millis() as u64;
        self.stopwatch.count(|tally| tally.tools_ms += elapsed_ms.saturating_sub(tally.questions_ms - asked_ms));
        open.trouble.take().map_or(Ok(()), Err)?;
        stop.is_cancelled().then(|| cancel.cancel());
        let left = Vec::from(open.awaited.take());
        let (why, outcome) = match ran {
            Err(error) if error.is::<Lost>() => return Ok(Some((error.to_string(), left))),
            Err(error) if !cancel.is_cancelled() => (format!("Not run: {error:#}"), Err(error)),
            _ => (NOT_RUN.into(), Ok(None)),
        };
        let output = |call: &ToolCall| match open.started.borrow().contains_key(&call.id) {
            true => Output::error(format!("No result. {MAY_HAVE_RUN}")),
            false => Output::refusal(&why),
        };
        left.iter().try_for_each(|call| self.close_call(call, output(call))).and(outcome)
    }

    fn close_call(&self, call: &ToolCall, output: Output) -> Result<()> {
        if self.twin.calls.started.borrow_mut().remove(&call.id).is_none() {
            let (tool, subject) = self.describe(call);
            self.announce(&call.id, &tool, &subject);
        }
        self.conclude(call, String::new(), output)
    }
}
