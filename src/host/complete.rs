//! Completing slash commands, their arguments, and `@path`.

use std::{
    cell::{Cell, RefCell},
    fs,
    path::Path,
    sync::Arc,
    time::Duration,
};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{Host, commands};
use crate::{
    agent::Agent,
    platform::in_background,
    protocol::{self, Choice, Completions, Event, best_matches, json, mention_starts},
    workspace::Scope,
};

const MAX_CHOICES: usize = 40;

/// About 100,000 files. Started in a huge folder, termigo matches those that it has found by then.
const MAX_LIST_BYTES: usize = 4 << 20;
const MAX_LIST_TIME: Duration = Duration::from_secs(2);
const MAX_FOLDER_ENTRIES: usize = 10_000;

#[derive(Default)]
pub struct Completer {
    wanted: Cell<Option<String>>,
    is_wanted: Notify,
    /// One path to a line. Listed at the first `@`, and dropped when a turn may have changed them.
    files: RefCell<Option<Arc<String>>>,
    /// A command, and what its argument may be.
    values: RefCell<Option<(String, Vec<Choice>)>>,
}

impl Completer {
    pub fn request(&self, text: String) {
        self.wanted.set(Some(text));
        self.is_wanted.notify_one();
    }

    pub fn forget(&self) {
        self.values.take();
        self.files.take();
    }
}

impl Host {
    /// Never ends.
    pub(super) async fn answer_completions(&self) {
        loop {
            self.completer.is_wanted.notified().await;
            if let Some(text) = self.completer.wanted.take() {
                let (start, choices) = self.complete(&text).await;
                self.user.show(Event::Completions(Completions { text, start, choices }));
            }
        }
    }

    async fn complete(&self, text: &str) -> (usize, Vec<Choice>) {
        let rank =
            |query, choices: Vec<Choice>| best_matches(query, choices.into_iter(), |choice| &choice.label, MAX_CHOICES);
        if let Some((start, query)) = open_mention(text) {
            return (start, self.completer.paths(&self.agent(), query).await);
        }
        match text.strip_prefix('/').map(|line| line.split_once(' ')) {
            Some(None) if text == "/" => (0, self.values("", "").await),
            Some(None) => (0, rank(text, self.values("", text).await)),
            Some(Some((name, argument))) if !argument.contains(char::is_whitespace) => {
                (text.len() - argument.len(), rank(argument, self.values(name, argument).await))
            }
            _ => (0, Vec::new()),
        }
    }

    /// Looked up once for an argument, not at each letter: that may read many files. With no command, the commands.
    async fn values(&self, command: &str, argument: &str) -> Vec<Choice> {
        let values = match self.completer.values.take().filter(|(name, _)| name == command && !argument.is_empty()) {
            Some((_, values)) => values,
            None if command.is_empty() => commands::names(self),
            None => commands::values(self, command).await,
        };
        self.completer.values.replace(Some((command.into(), values.clone())));
        values
    }
}

impl Completer {
    /// What the typed folder holds, ignored or not, and the workspace's files that match.
    pub(super) async fn paths(&self, agent: &Agent, query: &str) -> Vec<Choice> {
        if agent.is_remote() {
            let found = agent.ask_far("paths", query.into()).await.unwrap_or_default();
            return json::read(&found).unwrap_or_default();
        }
        let (policy, query) = (agent.policy(), query.to_owned());
        let folder = query[..query.rfind('/').map_or(0, |slash| slash + 1)].to_owned();
        let located = agent.workspace.locate(&folder);
        let is_elsewhere = query.starts_with(['/', '~']) || query.starts_with("..");
        let files = if query == folder || is_elsewhere { Arc::default() } else { self.files(agent).await };
        let rank = move || {
            let mut near = entries(&located, &folder, |path| policy.may_list(path));
            near.retain(|name| query.len() > folder.len() || !name[folder.len()..].starts_with('.'));
            let far = files.lines().filter(|name| name.strip_prefix(&folder).is_none_or(|rest| rest.contains('/')));
            let names = near.iter().map(String::as_str).chain(far);
            let typed = if query == folder { "" } else { &query };
            Ok(best_matches(typed, names, |name| name, MAX_CHOICES).into_iter().map(mention).collect())
        };
        in_background(rank).await.unwrap_or_default()
    }

    async fn files(&self, agent: &Agent) -> Arc<String> {
        if let Some(files) = self.files.borrow().clone() {
            return files;
        }
        let policy = agent.policy();
        let scope = Scope {
            path: agent.workspace.root.clone(),
            glob: None,
            permits: Arc::new(move |_, file| policy.may_list(file)),
            max_bytes: MAX_LIST_BYTES,
            cancel: CancellationToken::new(),
        };
        let files = Arc::new(agent.workspace.file_names(scope, MAX_LIST_TIME).await.unwrap_or_default());
        self.files.replace(Some(files.clone()));
        files
    }
}

/// Where the `@path` that the text ends in starts, and what has been typed of the path.
fn open_mention(text: &str) -> Option<(usize, &str)> {
    let at = mention_starts(text).next_back()?;
    let rest = &text[at + 1..];
    match rest.strip_prefix('"') {
        Some(quoted) => (!quoted.contains(['"', '\n'])).then_some((at, quoted)),
        None => (!rest.contains(char::is_whitespace)).then_some((at, rest)),
    }
}

fn entries(folder: &Path, typed: &str, permits: impl Fn(&Path) -> bool) -> Vec<String> {
    let found = fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_FOLDER_ENTRIES);
    let name = |entry: fs::DirEntry| {
        let is_folder =
            entry.file_type().is_ok_and(|kind| kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()));
        format!("{typed}{}{}", entry.file_name().display(), if is_folder { "/" } else { "" })
    };
    let mut names: Vec<_> =
        found.filter(|entry| entry.file_name() != ".git" && permits(&entry.path())).map(name).collect();
    names.sort_unstable();
    names
}

/// A folder's quote stays open, so that completion can go on inside it.
fn mention(path: &str) -> Choice {
    let whole = protocol::mention(path);
    let value = if path.ends_with('/') { whole.trim_end_matches('"') } else { &whole };
    Choice::new(value, "").labelled(path)
}
