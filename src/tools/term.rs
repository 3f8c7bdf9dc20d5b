//! `term`: interactive programs and other agents, in tmux panes.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

use super::{
    Action, Context, Output, Tool,
    arguments::{Arguments, Kind, Parameter},
};
use crate::{
    panes::{self, Ending, Opening, Pane, Seen, Selector, Since, Tmux, Wait, agents, keys},
    policy::shell::quote,
    protocol::Effect,
};

const ACTIONS: &[&str] =
    &["list", "open new start", "send type write", "press key keys", "read capture wait", "screen", "close kill"];

pub const TERM: Tool = Tool {
    name: "term",
    aliases: "tmux pane repl interactive cli_agent",
    description: "Drive an interactive terminal program (REPL, editor, debugger) or another coding agent's CLI in a tmux pane, which outlives this session. open starts a command, an agent with text as its task, or a shell. send types text and Enter, press sends keys, and both return the new output. Text of several lines is pasted, so give an editor its mode keys and Esc by press. read gives what is new since; screen gives the whole screen. Each waits until the program wants input, or as await or quiet_ms say. list also names the agents.",
    parameters: &[
        Parameter::required("action", Kind::Choice(ACTIONS)),
        Parameter::optional("pane", Kind::Text).about("Its id, such as %3, or its title").or("session target pane_id"),
        Parameter::optional("text", Kind::Text).or("input task prompt"),
        Parameter::optional("keys", Kind::Text).about("Such as: esc down*3 ctrl+c enter").or("key combo sequence"),
        Parameter::optional("command", Kind::Command).or("cmd"),
        Parameter::optional("agent", Kind::Text),
        Parameter::optional("name", Kind::Text).about("A title for a new pane"),
        Parameter::optional("no_enter", Kind::Flag),
        Parameter::optional("await", Kind::Text).about("A regex to wait for").or("pattern until wait_for"),
        Parameter::optional("quiet_ms", Kind::Number).about("Wait for so long a silence").or("quiet"),
        Parameter::optional("timeout", Kind::Number).about("Seconds, default 30"),
    ],
    list: None,
    prepare,
};

fn prepare(arguments: Arguments, context: Context) -> Result<Action> {
    let (action, text) = (arguments.text("action"), arguments.text("text"));
    let wait = Wait::new(
        arguments.filled_text("await"),
        arguments.positive("quiet_ms").map(Duration::from_millis),
        false,
        arguments.positive("timeout").map(Duration::from_secs),
    )?;
    let (mut start, mut pressed) = (agents::Start::default(), Vec::new());
    let mut effects = vec![Effect::Pane { changes: action == "close", is_foreign: false }];
    let what = match action {
        "open" => {
            let line = match (arguments.filled_text("agent"), arguments.filled_text("command")) {
                (Some(agent), _) => {
                    start = agents::Start::of(agent, text, &context.settings)?;
                    Vec::from_iter(start.words.iter().map(|word| quote(word))).join(" ")
                }
                (None, command) => {
                    let words = command.map(panes::in_shell).transpose()?.unwrap_or_default();
                    start = agents::Start { words, typed: text.into() };
                    command.unwrap_or_default().into()
                }
            };
            effects
                .extend((!line.is_empty()).then(|| Effect::Command(line.clone())).into_iter().chain([Effect::Outlive]));
            effects.extend((!start.typed.is_empty()).then(|| Effect::Input(start.typed.clone())));
            format!("{line}\n{}", start.typed)
        }
        "list" => String::new(),
        _ if arguments.filled_text("pane").is_none() => return Err(TERM.misuse("pane is missing")),
        "send" => {
            effects.push(Effect::Input(text.into()));
            format!("{}: {text}", arguments.text("pane"))
        }
        "press" => {
            pressed = keys::sequence(arguments.filled_text("keys").unwrap_or(text), 1)?;
            effects.push(Effect::Input(keys::as_text(&pressed)));
            format!("{}: {}", arguments.text("pane"), pressed.join(" "))
        }
        _ => arguments.text("pane").into(),
    };
    let subject = format!("{action} {what}").trim_end().to_owned();
    Ok(Action::new(&TERM, subject.clone(), effects, async move {
        let run = Box::pin(run(&arguments, &subject, start, &pressed, wait, &context));
        context
            .cancel
            .run_until_cancelled(run)
            .await
            .context("The user stopped the wait. The pane's program goes on.")?
    }))
}

async fn run(
    arguments: &Arguments,
    subject: &str,
    start: agents::Start,
    keys: &[String],
    mut wait: Wait,
    context: &Context,
) -> Result<Output> {
    let (tmux, action) = (Tmux { workspace: &context.workspace }, arguments.text("action"));
    if action == "list" {
        let line = |pane: &Pane| format!("{}{}\n", pane.describe(), if pane.is_own { "" } else { " (the user's)" });
        let panes = String::from_iter(tmux.list().await?.iter().filter(|pane| !pane.is_current).map(line));
        let agents = Some(agents::installed(&context.settings).join(", ")).filter(|names| !names.is_empty());
        let panes = if panes.is_empty() { "There is no pane.\n" } else { &panes };
        return Ok(Output::text(format!("{panes}Agents: {}", agents.as_deref().unwrap_or("none is installed"))));
    } else if action == "open" {
        let (agent, folder) = (arguments.filled_text("agent"), &context.workspace.root);
        let title = arguments.filled_text("name").or(agent).unwrap_or_default();
        let opening = Opening { words: start.words, folder, title, is_agent: agent.is_some() };
        let (pane, seen) = tmux.start(opening, &start.typed, &wait).await?;
        return Ok(report(&pane, seen, &wait, context));
    }

    let pane = tmux.find(&Selector::of(arguments.text("pane"))).await?;
    // The model could answer its own approvals there.
    ensure!(!pane.is_current, "That is the pane that termigo itself runs in.");
    if !pane.is_own {
        let effect = Effect::Pane { changes: !["read", "screen"].contains(&action), is_foreign: true };
        context.permit(&TERM, &format!("{subject}\n{}", pane.describe()), effect).await?;
    }
    if action == "screen" && !wait.is_specific() {
        wait.limit = Duration::ZERO;
    }
    let seen = match action {
        "send" => tmux.send(&pane, arguments.text("text"), !arguments.flag("no_enter"), &wait).await?,
        "press" => tmux.press(&pane, keys, Duration::ZERO, &wait).await?,
        "read" => tmux.capture(&pane, Since::LastRead, &wait).await?,
        "screen" => tmux.capture(&pane, Since::Screen(0), &wait).await?,
        _ => return tmux.close(&pane).await.map(|()| Output::text("Closed.")),
    };
    Ok(report(&pane, seen, &wait, context))
}

fn report(pane: &Pane, seen: Seen, wait: &Wait, context: &Context) -> Output {
    let output = context.workspace.spill.abridge(&context.user.redactor.redact(seen.output), context.max_output / 2);
    let state = match (seen.ending, seen.exit_code) {
        (_, Some(code)) => format!("has exited with code {code}"),
        (Ending::Exit, None) => "has exited".into(),
        (Ending::NoWait, _) => "is open".into(),
        (Ending::Timeout, _) => format!("is not there yet after {} s; read waits on", wait.limit.as_secs()),
        (Ending::End, _) => "is at its prompt".into(),
        (Ending::Quiet, _) => "is quiet".into(),
        (Ending::Pattern, _) => "has printed the pattern".into(),
    };
    let remarks = [
        (seen.is_full_screen && !wait.limit.is_zero(), "; these are the lines that changed, and screen shows all"),
        (seen.is_truncated, "; the start has scrolled away"),
    ];
    let remarks = String::from_iter(remarks.into_iter().filter(|(holds, _)| *holds).map(|(_, remark)| remark));
    let text = format!("{}\n[pane {} {state}{remarks}]", output, pane.id);
    Output { is_error: wait.is_unmet_by(seen.ending), ..Output::text(text.trim_start_matches('\n')).counted("line") }
}
