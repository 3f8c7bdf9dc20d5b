//! What stops a turn that would otherwise go on for ever: its steps, its cost, and going in circles.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    num::NonZeroU32,
};

use anyhow::Result;

use super::{Agent, prompt};
use crate::{
    config::Settings,
    protocol::{Message, StopReason, counted, dollars},
};

/// Above any real task.
const DEFAULT_MAX_STEPS: u32 = 500;

/// The most steps in a circle that is noticed.
const MAX_PERIOD: usize = 3;
const ROUNDS_TO_WARN: usize = 3;
const ROUNDS_TO_STOP: usize = 5;

/// Slow calls are how a model waits for a build or a server, and cost little by the hour.
const SLOW_MS: u64 = 5000;
const SLOW_ROUNDS_TO_STOP: usize = 30;

pub struct Guards {
    max_steps: u32,
    steps: u32,
    /// Of each step's calls and results, with whether they were slow.
    recent: Vec<(u64, bool)>,
    tools_ms: u64,
    has_warned: bool,
}

impl Guards {
    pub fn new(settings: &Settings, max_steps: Option<NonZeroU32>) -> Self {
        let max_steps = max_steps.or(settings.max_turns).map_or(DEFAULT_MAX_STEPS, NonZeroU32::get);
        Self { max_steps, steps: 0, recent: Vec::new(), tools_ms: 0, has_warned: false }
    }

    /// Before each step. The user is told which one fired.
    pub fn check(&mut self, agent: &Agent) -> Result<Option<StopReason>> {
        self.note_step(agent);
        let resuming = agent.user.way_to_continue();
        let (rounds, is_waiting) = self.circle();
        let is_loop = rounds >= if is_waiting { SLOW_ROUNDS_TO_STOP } else { ROUNDS_TO_STOP };
        let looping = is_loop.then(|| {
            let why = format!("a loop: the model repeated the same calls {rounds} times, with the same results; give it a hint, or let it go on with {resuming}");
            (StopReason::Repetition, why)
        });
        let too_long = (self.steps >= self.max_steps).then(|| {
            let limit = counted(self.max_steps as usize, "model call");
            (
                StopReason::MaxTurns,
                format!("at the step limit of {limit}; {resuming} allows more, and so does --max-turns"),
            )
        });
        if let Some((reason, why)) = self.too_dear(agent).or(looping).or(too_long) {
            agent.user.notice(format!("stopped {why}"));
            return Ok(Some(reason));
        }
        self.steps += 1;
        let is_new_circle = rounds == ROUNDS_TO_WARN && !is_waiting && !std::mem::replace(&mut self.has_warned, true);
        self.has_warned &= rounds >= ROUNDS_TO_WARN;
        is_new_circle.then(|| agent.record(Message::Note(prompt::REPEATING.into()))).transpose().map(|_| None)
    }

    fn note_step(&mut self, agent: &Agent) {
        let tools_ms = agent.stopwatch.so_far().tools_ms;
        let is_slow = tools_ms - std::mem::replace(&mut self.tools_ms, tools_ms) >= SLOW_MS;
        match fingerprint(&agent.session.borrow().state.messages)
            .filter(|_| self.steps > 0 && !agent.queue.has_steering())
        {
            Some(step) => self.recent.push((step, is_slow)),
            None => self.recent.clear(),
        }
        self.recent.drain(..self.recent.len().saturating_sub(MAX_PERIOD * SLOW_ROUNDS_TO_STOP));
    }

    /// The limit is for the turn, with all its sub-agents.
    fn too_dear(&self, agent: &Agent) -> Option<(StopReason, String)> {
        let (limit, cost) = (agent.shared.settings.max_cost?.0, agent.main().stopwatch.so_far().usage.cost_usd);
        if self.steps == 1 && agent.parent.is_none() && cost.is_none() {
            agent.user.notice(
                "this model's price is unknown, so the cost limit cannot hold; limit its steps with --max-turns",
            );
        }
        let (cost, limit, resuming) =
            (dollars(cost.filter(|cost| *cost >= limit)?), dollars(limit), agent.main().user.way_to_continue());
        let why =
            format!("at the cost limit of {limit} (--max-cost), with {cost} spent; {resuming} allows as much again");
        Some((StopReason::MaxCost, why))
    }

    /// How often the last steps have come round, and whether one of them is slow.
    fn circle(&self) -> (usize, bool) {
        let of_period = |period| {
            let mut rounds = self.recent.rchunks_exact(period);
            let last = rounds.next()?;
            let is_alike = |round: &&[(u64, bool)]| round.iter().zip(last).all(|(one, other)| one.0 == other.0);
            Some((1 + rounds.take_while(is_alike).count(), last.iter().any(|(_, is_slow)| *is_slow)))
        };
        (1..=MAX_PERIOD).filter_map(of_period).max().unwrap_or_default()
    }
}

/// Of the last step, if that made calls.
fn fingerprint(messages: &[Message]) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    for message in messages.iter().rev() {
        match message {
            // The mark of a cut names a new file each time.
            Message::Tool(result) => {
                result.output.lines().filter(|line| !line.starts_with("[... ")).for_each(|line| line.hash(&mut hasher))
            }
            Message::Assistant(reply) => {
                reply.calls().for_each(|call| (&call.name, &call.arguments).hash(&mut hasher));
                return reply.calls().next().map(|_| hasher.finish());
            }
            Message::User(_) | Message::Note(_) => {}
        }
    }
    None
}
