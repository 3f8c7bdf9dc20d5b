//! `termigo term`: tmux panes for scripts and other agents. All that it prints is JSON.

use std::{io, rc::Rc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    launch::Launch,
    subcommand::{Given, Subcommand},
};
use crate::{
    config,
    front::{EXIT_DONE, EXIT_FAILED, EXIT_USAGE, terminal, terminal::json_line},
    panes::{
        self, Failure,
        FailureKind::{self, Usage},
        Opening, Pane, Seen, Selector, Since, Tmux, Wait, agents, keys,
    },
    platform::{self, files},
    protocol::{Lenient, words::has_word},
    workspace::Workspace,
};

pub const TERM: Subcommand = Subcommand {
    name: "term",
    about: "drive tmux panes",
    words: &[
        ("list", "all panes"),
        ("resolve", "those that fit"),
        ("open", "a new pane"),
        ("send", "type, get the output"),
        ("press", "keys, likewise"),
        ("capture", "read a pane"),
        ("focus", "show it"),
        ("close", "end it"),
        ("spec", "all this, as JSON"),
        ("--session PANE", "by id, handle or title"),
        ("--title TITLE", "open: give it that"),
        ("--title-contains T", "by a part of it"),
        ("--tty TTY", "by its terminal"),
        ("--current", "the one that this is in"),
        ("--command LINE", "open: what it runs"),
        ("--agent NAME", "open: --text is its task"),
        ("--cwd DIR", "open: where"),
        ("--text TEXT", "sent as it is"),
        ("--stdin", "take the text from there"),
        ("--no-enter", "send no Enter after it"),
        ("--key KEY", "such as enter"),
        ("--combo KEY", "such as ctrl+c"),
        ("--sequence KEYS", "such as esc,down*3,enter"),
        ("--repeat N", "all of them N times"),
        ("--delay MS", "between keys"),
        ("--lines N", "also N rows of history"),
        ("--since-last-send", "only what came after it"),
        ("--new", "only what nobody has read"),
        ("--await REGEX", "wait for that output"),
        ("--quiet MS", "or for that silence"),
        ("--until-end", "or for the command's end"),
        ("--timeout SECONDS", "at most; default 30"),
        ("--dry-run", "only say what it would do"),
    ],
    run: |given| Box::pin(Launch::run(Rc::default(), async |launch| answer(run(given, launch).await))),
};

const SELECTORS: &str = "session title title-contains tty current";
const WAITS: &str = "await quiet until-end timeout";

/// Each with its options, and the fields of its result.
const ACTIONS: [(&str, [&str; 3], &str); 9] = [
    ("list", ["", "", ""], "count panes"),
    ("resolve", [SELECTORS, "", ""], "criteria count matches"),
    ("open", ["title command agent cwd text stdin", WAITS, "dry-run"], SEEN),
    ("send", [SELECTORS, WAITS, "text stdin no-enter dry-run"], SEEN),
    ("press", [SELECTORS, WAITS, "key combo sequence repeat delay dry-run"], SEEN),
    ("capture", [SELECTORS, WAITS, "lines since-last-send new"], SEEN),
    ("focus", [SELECTORS, "dry-run", ""], "target isVisible"),
    ("close", [SELECTORS, "dry-run", ""], "target"),
    ("spec", ["", "", ""], "specVersion commands options keys agents errors currentSession"),
];
const SEEN: &str = "target output endedBy exitCode isFullScreen isTruncated";

const FAILURES: [(FailureKind, &str, u8); 5] = [
    (Usage, "USAGE_ERROR", EXIT_USAGE),
    (FailureKind::NotFound, "NOT_FOUND", 3),
    (FailureKind::Ambiguous, "AMBIGUOUS", 4),
    (FailureKind::Backend, "BACKEND_ERROR", 5),
    (FailureKind::Unmet, "NOT_SEEN", EXIT_FAILED),
];

/// Prints it, and gives the exit code.
pub fn answer(outcome: Result<Value>) -> Result<u8> {
    let (printed, exit) = match outcome {
        Ok(result) => (merged(json!({"ok": true}), &result), EXIT_DONE),
        Err(error) => {
            let failure = error.downcast_ref::<Failure>();
            let known = FAILURES.into_iter().find(|(kind, ..)| failure.is_some_and(|failure| failure.kind == *kind));
            let (code, exit) = known.map_or(("FAILED", EXIT_FAILED), |(_, code, exit)| (code, exit));
            let error =
                json!({"code": code, "message": format!("{error:#}"), "details": failure.map(|it| &it.details)});
            (json!({"ok": false, "error": error}), exit)
        }
    };
    terminal::say(&json_line(&printed))?;
    Ok(exit)
}

fn merged(mut base: Value, more: &Value) -> Value {
    more.fields().for_each(|(key, value)| base[key] = value.clone());
    base
}

fn number(given: &Given, option: &str) -> Result<Option<f64>> {
    let read = |text: &str| text.trim().parse().ok().filter(|number| (0.0..1e9).contains(number));
    let wrong = || Usage.because(format!("--{option} takes a number from 0 up"));
    Ok(given.value(option).map(|text| read(text).ok_or_else(wrong)).transpose()?)
}

fn text(given: &Given) -> Result<Option<String>> {
    ensure!(!(given.has("text") && given.has("stdin")), Usage.because("give either --text or --stdin"));
    if !given.has("stdin") {
        return Ok(given.value("text").map(str::to_owned));
    }
    let bytes = files::read_limited(io::stdin(), panes::MAX_TEXT_BYTES as u64).context("cannot take the piped text")?;
    let text = String::from_utf8(bytes).map_err(|_| Usage.because("the piped text is not UTF-8"))?;
    // `echo` ends it with what Enter is about to add.
    Ok(Some(text.strip_suffix('\n').filter(|_| !given.has("no-enter")).unwrap_or(&text).into()))
}

async fn run(given: &Given, launch: &Launch) -> Result<Value> {
    let named = |word: &str| ACTIONS.iter().find(|(name, ..)| *name == word || (word, *name) == ("find", "resolve"));
    let (action, options, _) = match given.operands().as_slice() {
        [word] => named(word),
        _ => None,
    }
    .ok_or_else(|| Usage.because("write one of list, resolve, open, send, press, capture, focus, close and spec"))?;
    if let Some(stray) = given.names().find(|name| !options.iter().any(|words| has_word(words, name))) {
        bail!(Usage.because(format!("{action} takes no --{stray}; see termigo term spec")));
    }
    let (home, root) = (platform::termigo_home()?, super::current_folder()?);
    let workspace = Workspace::new(root, home, launch.supervisor.clone(), Vec::new());
    let result = act(action, given, &Tmux { workspace: &workspace }).await?;
    Ok(merged(json!({"action": action}), &result))
}

async fn act(action: &str, given: &Given, tmux: &Tmux<'_>) -> Result<Value> {
    let [session, title, title_contains, tty] = ["session", "title", "title-contains", "tty"].map(|it| given.value(it));
    let selector = Selector { session, title, title_contains, tty, current: given.has("current") };
    let time =
        |option, unit: f64| anyhow::Ok(number(given, option)?.map(|count| Duration::from_secs_f64(count * unit)));
    let mut wait =
        Wait::new(given.value("await"), time("quiet", 1e-3)?, given.has("until-end"), time("timeout", 1.0)?)?;
    let plan = |pane: Option<&Pane>, plan: Value| Ok(json!({"dryRun": true, "target": pane, "plan": plan}));
    let is_dry = given.has("dry-run");
    match action {
        "spec" => spec(tmux).await,
        "list" => tmux.list().await.map(|panes| json!({"count": panes.len(), "panes": panes})),
        "resolve" => {
            ensure!(!selector.is_empty(), Usage.because("give a selector, such as --title; list shows all panes"));
            let matches = Vec::from_iter(tmux.list().await?.into_iter().filter(|pane| selector.fits(pane)));
            ensure!(!matches.is_empty(), FailureKind::NotFound.because("no pane fits; list shows them"));
            Ok(json!({"criteria": selector, "count": matches.len(), "matches": matches}))
        }
        "open" => {
            let (typed, agent) = (text(given)?.unwrap_or_default(), given.value("agent"));
            let agents::Start { words, typed } = match (agent, given.value("command")) {
                (Some(_), Some(_)) => bail!(Usage.because("give either --agent or --command")),
                (Some(agent), None) => agents::Start::of(agent, &typed, &config::load_own(&tmux.workspace.home)?)?,
                (None, line) => {
                    agents::Start { words: line.map(panes::in_shell).transpose()?.unwrap_or_default(), typed }
                }
            };
            let (folder, title) = (
                files::resolve(&tmux.workspace.locate(given.value("cwd").unwrap_or("."))),
                title.or(agent).unwrap_or_default(),
            );
            if is_dry {
                return plan(
                    None,
                    json!({"command": words, "cwd": folder.to_string_lossy(), "title": title, "text": typed}),
                );
            }
            let (pane, seen) =
                tmux.start(Opening { words, folder: &folder, title, is_agent: agent.is_some() }, &typed, &wait).await?;
            result(&pane, seen, &wait)
        }
        "send" => {
            let (text, submits) =
                (text(given)?.ok_or(Usage.because("send needs --text or --stdin"))?, !given.has("no-enter"));
            let pane = tmux.find(&selector).await?;
            if is_dry {
                return plan(Some(&pane), json!({"text": text, "bytes": text.len(), "submit": submits}));
            }
            result(&pane, tmux.send(&pane, &text, submits, &wait).await?, &wait)
        }
        "press" => {
            let named =
                Vec::from_iter(["key", "combo", "sequence"].into_iter().flat_map(|option| given.values(option)));
            ensure!(named.len() == 1, Usage.because("press needs one of --key, --combo and --sequence"));
            let named = if named[0] == "," { "comma" } else { named[0] };
            let (keys, delay) =
                (keys::sequence(named, number(given, "repeat")?.unwrap_or(1.0) as usize)?, time("delay", 1e-3)?);
            let pane = tmux.find(&selector).await?;
            if is_dry {
                return plan(Some(&pane), json!({"keys": keys}));
            }
            result(&pane, tmux.press(&pane, &keys, delay.unwrap_or_default(), &wait).await?, &wait)
        }
        "capture" => {
            let since = match (given.has("since-last-send"), given.has("new"), number(given, "lines")?) {
                (true, false, None) => Since::LastSend,
                (false, true, None) => Since::LastRead,
                (false, false, above) => Since::Screen(above.unwrap_or_default() as u32),
                _ => bail!(Usage.because("give one of --lines, --since-last-send and --new")),
            };
            if !wait.is_specific() && !given.has("timeout") {
                wait.limit = Duration::ZERO;
            }
            let pane = tmux.find(&selector).await?;
            result(&pane, tmux.capture(&pane, since, &wait).await?, &wait)
        }
        _ => match tmux.find(&selector).await? {
            pane if is_dry => plan(Some(&pane), json!({action: pane.id})),
            pane if action == "focus" => Ok(json!({"isVisible": tmux.focus(&pane).await?, "target": pane})),
            pane => tmux.close(&pane).await.map(|()| json!({"target": pane})),
        },
    }
}

fn result(pane: &Pane, seen: Seen, wait: &Wait) -> Result<Value> {
    let details = merged(json!(seen), &json!({"target": pane}));
    let message = match seen.ending {
        ending if !wait.is_unmet_by(ending) => return Ok(details),
        panes::Ending::Exit => "the pane's program exited without printing that".into(),
        _ => format!("that did not come within {} s; capture with the same options waits on", wait.limit.as_secs_f32()),
    };
    bail!(Failure { details, ..FailureKind::Unmet.because(message) })
}

async fn spec(tmux: &Tmux<'_>) -> Result<Value> {
    let about = |name: &str| TERM.words.iter().find(|(word, _)| *word == name).map(|(_, about)| *about);
    let command = |(name, options, result): &(&str, [&str; 3], &str)| {
        let options =
            Vec::from_iter(options.iter().flat_map(|words| words.split_whitespace()).map(|word| format!("--{word}")));
        (
            name.to_string(),
            json!({"about": about(name), "options": options, "result": Vec::from_iter(result.split(' '))}),
        )
    };
    let option = |(word, about): &(&str, &str)| {
        let (name, value) = word.split_once(' ').map_or((*word, None), |(name, value)| (name, Some(value)));
        name.starts_with("--").then(|| (name.to_owned(), json!({"value": value, "about": about})))
    };
    let errors = FAILURES.map(|(_, code, exit)| (code, exit)).into_iter().chain([("FAILED", EXIT_FAILED)]);
    Ok(json!({
        "specVersion": 1,
        "commands": Value::from_iter(ACTIONS.iter().map(command)),
        "options": Value::from_iter(TERM.words.iter().filter_map(option)),
        "keys": Vec::from_iter(keys::NAMES.iter().map(|(own, others)| others.split_whitespace().next().unwrap_or(own).to_lowercase())),
        "agents": agents::all(&config::load_own(&tmux.workspace.home)?),
        "errors": Value::from_iter(errors),
        "currentSession": tmux.list().await.unwrap_or_default().into_iter().find(|pane| pane.is_current),
    }))
}
