//! Sub-agents. Each is an `Agent` with a log of its own, and lives only within the call that started it: so it stops
//! with its parent, and what it changes and costs belongs to that turn.

use std::{fmt::Write, rc::Rc};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Agent, Parts, Queue, Turn, crew::Member, guards::Guards, task_log::MAX_TITLE_BYTES};
use crate::{
    knowledge::library::{Definition, Kind},
    platform::side_by_side,
    protocol::{Lenient, Message, Prompt, StopReason, counted, gist, json},
    provider::Model,
    store::{TaskRecord, TaskState},
    tools::{self, Order, Output, User},
    workspace::{self, Worktree},
};

/// Of one answer, for its parent and the log. The rest is in a file.
const MAX_ANSWER_BYTES: usize = 8000;

const EXPLORER: &str = "explore";
/// Names that models know from other agents, for one with no special brief.
const GENERAL: [&str; 4] = ["", "general", "general-purpose", "default"];
/// Claude Code's words for a model, which name none of the user's.
const UNSPECIFIC_MODELS: [&str; 5] = ["", "inherit", "sonnet", "opus", "haiku"];

const BRIEF: &str = "You are a sub-agent. Another agent gave you the task, and sees only your last answer. Do just that task, then answer with what you found or changed, naming files and lines.";

/// An order that has been accepted.
struct Assignment {
    record: TaskRecord,
    prompt: String,
    definition: Option<Definition>,
    /// Each as it stood then, with the end of the run that it waits for, if that is not over.
    dependencies: Vec<(TaskRecord, Option<CancellationToken>)>,
    user: Rc<User>,
    member: Member,
}

impl Agent {
    pub(super) async fn run_tasks(
        &self,
        orders: Vec<Order>,
        call_id: &str,
        cancel: &CancellationToken,
    ) -> Result<Output> {
        let new = orders.iter().filter(|order| order.follow_up.is_empty()).count();
        let (mut accepted, mut last) = (Vec::new(), self.reserve_numbers(new as u64, cancel).await?);
        for order in orders {
            match self.accept(order, &accepted, &mut last, call_id, cancel) {
                Ok(assignment) => accepted.push(assignment),
                Err(error) => bail!("No task was started: {error:#}."),
            }
        }
        self.workspace.shell.count_on_from(last);
        accepted.iter().for_each(|it| self.shared.crew.enrol(it.record.number, it.member.clone()));
        let count = accepted.len();
        let saved = accepted.iter().try_for_each(|assignment| self.record_task(assignment.record.clone()));
        let records =
            side_by_side(accepted.into_iter().map(|assignment| self.see_through(assignment, count)), usize::MAX).await;
        saved?;

        let mut text = String::new();
        for TaskRecord { number, name, state, result, .. } in &records {
            let name = if name.is_empty() { String::new() } else { format!(" ({name})") };
            writeln!(text, "Task {number}{name}: {}\n{result}\n", state.word())?;
        }
        let done = records.iter().filter(|record| record.state == TaskState::Done).count();
        let summary = if done == count { counted(done, "answer") } else { format!("{done} of {count} done") };
        Ok(Output { is_error: done == 0, ..Output::text(text.trim_end()).summed_up(summary) })
    }

    /// Returns the last number that is taken. A far end, which numbers the jobs, keeps so many after it free.
    async fn reserve_numbers(&self, count: u64, cancel: &CancellationToken) -> Result<u64> {
        match self.is_remote() {
            true => Ok(self.await_far("reserve", json!([count]), cancel).await?.count().min(u32::MAX.into())),
            false => Ok(self.workspace.shell.last_number()),
        }
    }

    /// Of this agent's own tasks, by number or as the last of that name.
    fn own_task(&self, name: &str, accepted: &[Assignment]) -> Result<TaskRecord> {
        let all = self.tasks().into_iter().chain(accepted.iter().map(|assignment| assignment.record.clone()));
        let is_meant =
            |task: &TaskRecord| task.name == name || name.trim_start_matches("task ").parse() == Ok(task.number);
        let mut own = all.filter(|task| !task.is_command && task.parent == self.number);
        own.rfind(is_meant).with_context(|| format!("you have no earlier task {name}"))
    }

    fn accept(
        &self,
        order: Order,
        accepted: &[Assignment],
        last_number: &mut u64,
        call_id: &str,
        cancel: &CancellationToken,
    ) -> Result<Assignment> {
        let member_of = |number: u64| {
            let new = accepted.iter().find(|it| it.record.number == number).map(|it| it.member.clone());
            new.or_else(|| self.shared.crew.member(number))
        };
        let dependency = |name: &String| {
            let task = self.own_task(name, accepted)?;
            let ended = member_of(task.number).map(|member| member.ended);
            Ok((task, ended))
        };
        let dependencies = order.depends_on.iter().map(dependency).collect::<Result<_>>()?;
        let mut record = match order.follow_up.as_str() {
            "" => TaskRecord {
                title: gist(&order.prompt, MAX_TITLE_BYTES),
                parent: self.number,
                name: gist(&order.name, MAX_TITLE_BYTES),
                agent: order.agent,
                base: order.wants_worktree.then(String::new),
                ..TaskRecord::default()
            },
            earlier => TaskRecord { state: TaskState::Waiting, ..self.own_task(earlier, accepted)? },
        };
        ensure!(member_of(record.number).is_none(), "task {} has not answered yet", record.number);
        let is_built_in = GENERAL.iter().chain([&EXPLORER]).any(|name| name.eq_ignore_ascii_case(&record.agent));
        let definition = self.main().with_library(|library| match record.agent.as_str() {
            "" => Ok(None),
            name if is_built_in => library.find(Kind::Agent, name),
            name => library.get(Kind::Agent, name).map(Some),
        })?;
        if record.number == 0 {
            *last_number += 1;
            record.number = *last_number;
        }
        let user = Rc::new(self.user.for_task(record.number, call_id));
        let member = Member {
            cancel: cancel.child_token(),
            queue: Rc::new(Queue::new(user.clone())),
            ended: CancellationToken::new(),
        };
        Ok(Assignment { record, prompt: order.prompt, definition, dependencies, user, member })
    }

    /// `count` tasks share the room for their answers.
    async fn see_through(&self, mut assignment: Assignment, count: usize) -> TaskRecord {
        let ended = self.carry_out(&mut assignment).await;
        let Assignment { mut record, member, user, .. } = assignment;
        let (state, answer) = match ended {
            Ok((state, answer)) => (state, answer),
            Err(_) if member.cancel.is_cancelled() => (TaskState::Stopped, "The user stopped it.".into()),
            Err(error) => (TaskState::Failed, format!("{error:#}")),
        };
        let room = (self.max_output() * 2 / count).clamp(1000, MAX_ANSWER_BYTES);
        (record.state, record.result) = (state, self.workspace.spill.abridge(&user.redactor.redact(answer), room));
        member.queue.all_steering().into_iter().for_each(|text| user.notice(format!("it ended before it got: {text}")));
        // Its parent's next entry will report a log that cannot be written.
        let _ = self.record_task(record.clone());
        self.shared.crew.dismiss(record.number);
        record
    }

    async fn carry_out(&self, assignment: &mut Assignment) -> Result<(TaskState, String)> {
        let cancel = &assignment.member.cancel.clone();
        let mut prompt = Prompt { text: assignment.prompt.clone(), ..Prompt::default() };
        for (task, ended) in &assignment.dependencies {
            let (number, mut task) = (task.number, Some(task.clone()));
            if let Some(ended) = ended {
                cancel.run_until_cancelled(ended.cancelled()).await.context("interrupted")?;
                task = self.tasks().into_iter().find(|task| task.number == number);
            }
            let task = task.filter(|task| task.state == TaskState::Done);
            let TaskRecord { title, result, .. } =
                task.with_context(|| format!("Not started, as task {number} is not done."))?;
            prompt.attachments.push(format!("<answer of={title:?}>\n{result}\n</answer>"));
        }
        let seat = self.shared.crew.seat(cancel).await.context("interrupted")?;
        let worktree = self.worktree_for(&mut assignment.record, cancel).await?;
        assignment.record.state = TaskState::Running;
        // It stands if termigo is killed.
        assignment.record.result.extend(worktree.iter().map(|it| format!("\nIts worktree: {}", it.root.display())));
        let worked = async {
            self.record_task(assignment.record.clone())?;
            let agent = self.sub_agent(assignment, worktree.as_ref())?;
            agent.seat.set(Some(seat));
            agent.work_on(prompt, cancel).await
        };
        let worked = worked.await;
        let Some(worktree) = worktree else { return worked };
        let outcome = match self.close_worktree(&worktree).await {
            Ok((changes, dropped)) if changes.is_empty() => format!("It changed no file in its worktree.{dropped}"),
            Ok((changes, dropped)) => {
                self.main().auto.note_unapplied_branch();
                format!(
                    "Its changes are on the branch {}, and not in the workspace. `git diff --binary {:.12} {0} | git apply` brings them in.\n{changes}{dropped}",
                    worktree.branch, worktree.base
                )
            }
            Err(error) => format!("{error:#}"),
        };
        let (state, answer) = worked.unwrap_or_else(|error| (TaskState::Failed, format!("{error:#}")));
        Ok((state, format!("{answer}\n{outcome}")))
    }

    async fn worktree_for(&self, record: &mut TaskRecord, cancel: &CancellationToken) -> Result<Option<Worktree>> {
        let Some(base) = &mut record.base else { return Ok(None) };
        let name = format!("{}-{}", self.main().session.borrow().header.id, record.number);
        let worktree = self.open_worktree(&record.title, &name, base, cancel).await?;
        base.clone_from(&worktree.base);
        Ok(Some(worktree))
    }

    pub(super) async fn open_worktree(
        &self,
        title: &str,
        name: &str,
        base: &str,
        cancel: &CancellationToken,
    ) -> Result<Worktree> {
        if self.is_remote() {
            return Ok(json::read(&self.await_far("open_worktree", json!([title, name, base]), cancel).await?)?);
        }
        self.permit(&tools::worktree_action(title), cancel).await?;
        let policy = self.policy();
        self.workspace.open_worktree(name, base, |file| policy.may_copy(&self.workspace.root, file)).await
    }

    pub(super) async fn close_worktree(&self, worktree: &Worktree) -> Result<(String, String)> {
        if self.is_remote() {
            let closed = self.ask_far("close_worktree", json::value(worktree)?).await;
            return Ok(json::read(&closed.with_context(|| format!("in {}", worktree.root.display()))?)?);
        }
        self.workspace.close_worktree(worktree, &self.shared.crew.take_written(&worktree.root)).await
    }

    fn model_for(&self, definition: Option<&Definition>) -> Model {
        let named = definition
            .map(|it| it.field("model"))
            .filter(|name| !UNSPECIFIC_MODELS.contains(&name.to_lowercase().as_str()));
        let named = named.and_then(|name| {
            (self.shared.routes.find)(name)
                .map_err(|error| self.user.notice(format!("ignoring an agent's model: {error:#}")))
                .ok()
        });
        named.or(self.shared.routes.subagent.clone()).unwrap_or_else(|| self.chosen_model())
    }

    fn sub_agent(&self, assignment: &Assignment, worktree: Option<&Worktree>) -> Result<Rc<Agent>> {
        let Assignment { record, definition, user, member, .. } = assignment;
        let place = worktree.map_or(self.workspace.place(), |worktree| &worktree.root);
        let root = if self.is_remote() { workspace::stand_in_for(place) } else { place.into() };
        definition.iter().try_for_each(|definition| definition.check_limits())?;
        let field = |key| definition.as_ref().map_or("", |definition| definition.field(key));
        let tools = ["tools", "allowed-tools", "tool"].iter().find_map(|key| definition.as_ref()?.given(key));
        let agent = Agent::new(Parts {
            shared: self.shared.clone(),
            session: self.main().session.borrow().of_task(record.number, place)?,
            model: self.model_for(definition.as_ref()),
            workspace: self.workspace.sibling(root),
            user: user.clone(),
            queue: member.queue.clone(),
            kit: self.kit.narrowed(tools, field("disallowedtools")),
            parent: self.me.upgrade().map(|parent| (parent, record.number)),
        });
        let is_explorer = record.agent.eq_ignore_ascii_case(EXPLORER);
        let only_plans = field("permissionmode").split(", ").any(|mode| mode.eq_ignore_ascii_case("plan"));
        agent.is_read_only.set(self.is_read_only.get() || is_explorer || only_plans);
        agent.give_prompt(&[BRIEF, definition.as_ref().map_or("", |definition| &definition.body)].join("\n\n"))?;
        Ok(agent)
    }

    /// The prompt is a model's, so its `@path` mentions attach nothing.
    async fn work_on(&self, prompt: Prompt, cancel: &CancellationToken) -> Result<(TaskState, String)> {
        self.note_mode()?;
        self.recall(self.shelves(cancel).await?, &prompt.text, self.max_output())?;
        self.record(Message::User(prompt))?;
        let mut turn = Turn::default();
        let mut guards = Guards::new(&self.shared.settings, None);
        let stopped =
            self.until_let_go(&mut turn, async |turn| self.work(&mut guards, turn, cancel).await, cancel).await;
        self.rest_uplink();
        self.workspace.shell.stop_own_jobs().await;
        self.tidy_far("dismiss").await;
        self.session.borrow_mut().sync()?;
        let why = match stopped? {
            StopReason::EndTurn => return Ok((TaskState::Done, turn.answer)),
            StopReason::Interrupted => return Ok((TaskState::Stopped, "The user stopped it.".into())),
            StopReason::MaxCost => "the cost limit",
            StopReason::Repetition => "going in circles",
            StopReason::MaxTurns | StopReason::MaxTokens => "its limit of steps or output",
            StopReason::Unverified => "a hook's objection",
            StopReason::Refusal | StopReason::Error => "its model's refusal",
        };
        Ok((TaskState::Failed, format!("It ended early, by {why}. Its last words:\n{}", turn.answer)))
    }
}
