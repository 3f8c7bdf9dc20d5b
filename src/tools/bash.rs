//! `bash`.

use std::{io::Read, process::ExitStatus, time::Duration};

use anyhow::Result;
use tokio::time::{sleep, timeout};

use super::{
    Action, Context, Output, Tool,
    arguments::{Arguments, Kind, Parameter},
};
use crate::{
    net,
    platform::{files, spawn},
    policy::shell,
    process::{self, Job, describe_exit},
    protocol::{Effect, ToolList, USERS_COMMAND, counted},
    workspace::Background,
};

/// A build on a phone takes minutes.
const DEFAULT_SECONDS: u64 = 300;

/// Other agents count in milliseconds, and so do models from habit. A round number from here up is taken so.
const SURELY_MILLISECONDS: u64 = 10_000;

/// Long enough to show a typo or a port in use.
const FIRST_LOOK: Duration = Duration::from_millis(400);

/// Spares a slow link and the battery during a flood of output.
const LIVE_INTERVAL: Duration = Duration::from_millis(100);

/// How long an interrupt waits for the command to end. The stopping goes on without it.
const INTERRUPT_WAIT: Duration = Duration::from_millis(30);

const MAX_OUTPUT_BYTES: usize = 24_000;

pub const BASH: Tool = Tool {
    name: "bash",
    aliases: "shell sh run exec execute terminal command run_command shell_command exec_command execute_command execute_bash run_shell_command run_terminal_cmd",
    description: "Run a command. Each call starts in the workspace, in a new shell with no terminal. Long output is cut to its start and end.",
    parameters: &[
        Parameter::required("command", Kind::Command).or("cmd script commands"),
        Parameter::optional("timeout", Kind::Number).about("Seconds, default 300").or("timeout_seconds timeout_secs"),
        Parameter::optional("background", Kind::Flag)
            .about("For servers and watchers; see the job tool")
            .or("run_in_background is_background"),
        Parameter::optional("keep", Kind::Flag)
            .about("Leave it running after termigo exits, if the user asks")
            .or("keep_running detach persist"),
        Parameter::unlisted("timeout_ms", Kind::Number),
        Parameter::unlisted("workdir", Kind::Text).or("cwd directory working_directory"),
    ],
    list: Some(ToolList::Lean),
    prepare,
};

fn prepare(arguments: Arguments, context: Context) -> Result<Action> {
    let command = arguments.filled_text("command").ok_or_else(|| BASH.misuse("command is empty"))?;
    let line = match arguments.filled_text("workdir").map(|folder| context.workspace.locate(folder)) {
        Some(folder) if folder != context.workspace.root => {
            format!("cd {} && {{ {command}\n}}", shell::quote(&folder.to_string_lossy()))
        }
        _ => command.to_owned(),
    };
    let limit = match (arguments.positive("timeout"), arguments.positive("timeout_ms")) {
        (Some(milliseconds @ SURELY_MILLISECONDS..), _) if milliseconds.is_multiple_of(5000) => {
            Duration::from_millis(milliseconds)
        }
        (None, Some(milliseconds)) => Duration::from_millis(milliseconds),
        (seconds, _) => Duration::from_secs(seconds.unwrap_or(DEFAULT_SECONDS)),
    };
    let mut effects = vec![Effect::Command(line.clone())];
    effects.extend(arguments.flag("keep").then_some(Effect::Outlive));
    Ok(Action::new(&BASH, line.clone(), effects, async move {
        match (arguments.flag("keep"), arguments.flag("background")) {
            (true, _) => service(&line, &context).await,
            (_, true) => background(&line, &context).await,
            _ => foreground(&line, limit, &context).await,
        }
    }))
}

/// A command that the user typed. It has no time limit, since the user is there to stop it.
pub fn users_command(line: &str, context: Context) -> Action {
    let line = line.to_owned();
    let action =
        Action::new(&BASH, line.clone(), Vec::new(), async move { foreground(&line, Duration::MAX, &context).await });
    Action { tool: USERS_COMMAND.into(), ..action }
}

pub async fn foreground(line: &str, limit: Duration, context: &Context) -> Result<Output> {
    let shell = &context.workspace.shell;
    let job = shell.run(line, context.max_output.min(MAX_OUTPUT_BYTES))?;
    let remark = match watch(&job, limit, context).await {
        Watched::Ended if job.is_running() => {
            format!(
                "{}what it left running is job {}, and ends when termigo exits",
                failure(&job).map_or(String::new(), |exit| exit + "; "),
                shell.remember(line, job.clone()).id
            )
        }
        Watched::Ended => failure(&job).unwrap_or_default(),
        Watched::TimedOut => {
            context.cancel.run_until_cancelled(stop(&job)).await;
            let remark = format!(
                "stopped at the timeout of {} s; raise timeout (in seconds), or use background=true",
                limit.as_secs_f32()
            );
            return Ok(Output::error(report(&job, &remark)).summed_up("timed out"));
        }
        Watched::Interrupted => {
            let _ = timeout(INTERRUPT_WAIT, stop(&job)).await;
            return Ok(Output::error(report(&job, "stopped by the user")).summed_up("stopped"));
        }
    };
    let text = report(&job, &remark);
    Ok(match failure(&job) {
        Some(_) => {
            Output::error(text).summed_up(job.status().map(describe_exit).unwrap_or_default().replace(" code", ""))
        }
        None if job.printed_lines() == 0 => Output::text(text),
        None => Output::text(text).summed_up(counted(job.printed_lines(), "line")),
    })
}

/// Goes on even if the caller stops waiting.
pub async fn stop(job: &std::rc::Rc<Job>) {
    let job = job.clone();
    let _ = spawn(async move { job.stop().await }).await;
}

async fn background(line: &str, context: &Context) -> Result<Output> {
    let started = context.workspace.shell.run_in_background(line, context.max_output.min(MAX_OUTPUT_BYTES))?;
    watch(&started.job, FIRST_LOOK, context).await;
    let remark =
        format!("job {} is {}; the job tool can read, wait, write or stop it", started.id, state(&started.job));
    Ok(Output {
        is_error: failure(&started.job).is_some(),
        ..Output::text(report(&started.job, &remark)).summed_up(job_summary(&started))
    })
}

async fn service(line: &str, context: &Context) -> Result<Output> {
    let (group, log) = context.workspace.shell.start_service(line)?;
    context.cancel.run_until_cancelled(sleep(FIRST_LOOK)).await;
    let mut start = Vec::new();
    files::open_regular(&log)?.take(context.max_output as u64 / 2).read_to_end(&mut start)?;
    let state = match process::session_exists(group) {
        true => format!("it stays running after termigo exits; `kill -- -{group}` stops it"),
        false => "it has ended or turned into a daemon, which termigo leaves alone".to_owned(),
    };
    Ok(Output::text(
        format!("{}\n[{state}; its output goes to {}]", files::decode(&start).trim_end(), log.display()).trim_start(),
    ))
}

pub enum Watched {
    Ended,
    TimedOut,
    Interrupted,
}

/// Shows a job's output as it comes, until it ends or the wait does.
pub async fn watch(job: &Job, limit: Duration, context: &Context) -> Watched {
    let show = |text: String| {
        if !text.is_empty() {
            context.show_progress(text);
        }
    };
    let stream = async {
        loop {
            show(job.next_live_output().await);
            sleep(LIVE_INTERVAL).await;
        }
    };
    let watched = tokio::select! {
        biased;
        () = job.wait() => Watched::Ended,
        () = context.cancel.cancelled() => Watched::Interrupted,
        () = sleep(limit) => Watched::TimedOut,
        never = stream => never,
    };
    show(job.take_live_output());
    watched
}

fn failure(job: &Job) -> Option<String> {
    job.status().filter(|status| !status.success()).map(|status| describe_end(job, status))
}

fn describe_end(job: &Job, status: ExitStatus) -> String {
    describe_exit(status) + &job.cause_of_death().map_or(String::new(), |cause| format!(": {cause}"))
}

/// Points the user to `/open` where a job has printed the address of its server.
fn job_summary(background: &Background) -> String {
    let is_server = net::links(&background.job.first_output()).iter().any(|url| net::is_loopback(url));
    format!("job {}{}", background.id, if is_server && background.job.is_running() { ", /open" } else { "" })
}

pub fn state(job: &Job) -> String {
    match job.status() {
        Some(status) if !job.is_running() => format!("over, with {}", describe_end(job, status)),
        _ => "running".into(),
    }
}

/// The job's new output, and a remark under it.
pub fn report(job: &Job, remark: &str) -> String {
    let output = job.take_output();
    match (output.trim_end(), remark) {
        ("", "") => "(no output)".into(),
        (output, "") => output.into(),
        ("", remark) => format!("[{remark}]"),
        (output, remark) => format!("{output}\n[{remark}]"),
    }
}
