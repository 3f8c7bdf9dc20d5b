//! The one place that decides whether an effect may happen. It knows no tool's arguments and asks nobody itself.

mod commands;
mod folders;
mod paths;
mod places;
mod programs;
mod reach;
mod readers;
mod remote;
mod rules;
mod sandbox;
pub mod shell;

use std::path::Path;

use anyhow::Result;

pub use places::Places;
use rules::{Access, Purpose, Rules};
pub use rules::{covers_tool, split_fixed};

use crate::{
    config::{Permissions, Rule},
    protocol::{Approval, Effect, Mode},
};

/// A question must fit a phone's screen.
const MAX_REASONS: usize = 3;
const MAX_RULES: usize = 5;

#[derive(Clone)]
pub struct Policy {
    pub mode: Mode,
    pub approval: Approval,
    places: Places,
    allow: Rules,
    ask: Rules,
    deny: Rules,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Allow {
        read_only: bool,
    },
    Ask {
        /// As the end of "it ...".
        reason: String,
        /// What would allow it from now on. Empty if no rule would.
        rules: Vec<Rule>,
        /// The first approval level at which it would not ask.
        level: Option<Approval>,
    },
    Deny(String),
}

impl Policy {
    pub fn new(places: Places, permissions: &Permissions, approval: Approval) -> Result<Self> {
        Ok(Self {
            mode: Mode::Build,
            approval,
            allow: Rules::new(Purpose::Permit, &permissions.allow, &places)?,
            ask: Rules::new(Purpose::Restrict, &permissions.ask, &places)?,
            deny: Rules::new(Purpose::Restrict, &permissions.deny, &places)?,
            places,
        })
    }

    pub fn allow(&mut self, rules: &[Rule]) -> Result<()> {
        rules.iter().try_for_each(|rule| self.allow.add(rule, &self.places))
    }

    /// For a copy of the workspace. The original is then outside it, and keeps its deny and ask rules.
    pub fn moved_to(&self, workspace: &Path) -> Self {
        let mut moved = self.clone();
        moved.places.workspace = workspace.into();
        for rules in [&mut moved.allow, &mut moved.ask, &mut moved.deny] {
            rules.copy = Some((workspace.into(), self.places.workspace.clone()));
        }
        moved
    }

    pub fn judge(&self, tool: &str, effects: &[Effect]) -> Verdict {
        let mut review =
            Review { policy: self, denial: None, asked_for: None, doubts: Vec::new(), changes: false, walked: 0 };
        review.restrict(|rules| rules.tool(tool));
        for effect in effects {
            review.sandbox(effect);
            match effect {
                Effect::ServerTool { is_read_only, .. } => review.server_tool(tool, *is_read_only),
                Effect::Names { path, may_change } => {
                    for access in [Access::Read].into_iter().chain(may_change.then_some(Access::Write)) {
                        let resolved = review.restricted_path(access, path);
                        review.protected_path(access, path, &resolved);
                    }
                }
                Effect::Read(path) => review.path(Access::Read, path),
                Effect::Write(path) => review.path(Access::Write, path),
                Effect::Command(line) => commands::review(&mut review, line),
                Effect::Input(text) => commands::review_input(&mut review, tool, text),
                Effect::Outlive => {
                    review.changes = true;
                    review.doubt(Some(Approval::All), "keeps running after termigo exits".into(), None);
                }
                Effect::Memo(path) => review.memo(tool, path),
                Effect::Worktree => {
                    review.changes = true;
                    review.doubt(Some(Approval::Edits), "adds a branch and a worktree to the repository".into(), None);
                }
                Effect::Pane { changes, is_foreign } => review.pane(*changes, *is_foreign),
                Effect::Delegate => {}
                Effect::Host(name) => review.host(tool, name),
                Effect::PrivateHost { name, address } => review.private_host(name, address),
                Effect::Database { name, access } => review.database(tool, name, *access),
            }
        }
        review.verdict()
    }

    /// Whether the rule could be about such a call, as a deny rule would be.
    pub fn concerns(&self, rule: &str, tool: &str, effects: &[Effect]) -> bool {
        let Ok(rule) = rule.parse() else { return true };
        let permissions = Permissions { deny: vec![rule], ..Permissions::default() };
        let alone = Self::new(self.places.clone(), &permissions, Approval::Yolo);
        alone.ok().is_none_or(|alone| !matches!(alone.judge(tool, effects), Verdict::Allow { .. }))
    }

    /// Whether a search that was allowed at `root` may open a file that it finds there. Both paths are resolved.
    pub fn may_search(&self, root: &Path, file: &Path) -> bool {
        let is_new_secret =
            self.approval < Approval::All && self.places.is_secret(file) && !self.places.is_secret(root);
        self.may_list(file)
            && !self.is_new_question(root, file)
            && (!is_new_secret || self.allow.protected_path(Access::Read, file).is_some())
    }

    /// Whether termigo may take a file that it finds into a copy that lasts. No approval level opens a secret to that.
    pub fn may_copy(&self, root: &Path, file: &Path) -> bool {
        self.may_list(file) && !self.is_new_question(root, file) && !self.places.is_secret(file)
    }

    fn is_new_question(&self, root: &Path, file: &Path) -> bool {
        self.approval < Approval::Yolo
            && self.ask.path(Access::Read, file).is_some()
            && self.ask.path(Access::Read, root).is_none()
    }

    /// Whether no rule denies or questions a read of it.
    pub fn is_unrestricted(&self, path: &Path) -> bool {
        self.may_list(path) && (self.approval == Approval::Yolo || self.ask.path(Access::Read, path).is_none())
    }

    pub fn may_list(&self, path: &Path) -> bool {
        self.deny.path(Access::Read, path).is_none()
    }
}

/// A reason to ask.
struct Doubt {
    reason: String,
    /// The approval level that removes it.
    level: Option<Approval>,
    /// The rule that would.
    rule: Option<Rule>,
}

/// What has been found so far about one call.
struct Review<'a> {
    policy: &'a Policy,
    denial: Option<String>,
    /// An ask rule that matches. No allow rule outweighs it.
    asked_for: Option<&'a Rule>,
    doubts: Vec<Doubt>,
    changes: bool,
    /// Entries of folders looked at.
    walked: usize,
}

impl<'a> Review<'a> {
    fn deny(&mut self, reason: String) {
        self.denial.get_or_insert(reason);
    }

    fn doubt(&mut self, level: Option<Approval>, reason: String, rule: Option<Rule>) {
        if level.is_none_or(|level| level > self.policy.approval) {
            self.doubts.push(Doubt { reason, level, rule });
        }
    }

    /// Applies the deny and ask rules that `find` picks.
    fn restrict(&mut self, find: impl Fn(&'a Rules) -> Option<&'a Rule>) {
        if let Some(rule) = find(&self.policy.deny) {
            self.deny(format!("the rule {rule} denies it"));
        }
        self.asked_for = self.asked_for.or_else(|| find(&self.policy.ask));
    }

    fn verdict(mut self) -> Verdict {
        if self.changes && self.policy.mode != Mode::Build {
            self.deny(format!("{} mode is read-only, and this is not known to only read", self.policy.mode));
        }
        if let Some(rule) = self.asked_for {
            self.doubt(Some(Approval::Yolo), format!("matches the ask rule {rule}"), None);
        }
        if let Some(reason) = self.denial {
            return Verdict::Deny(reason);
        }
        if self.doubts.is_empty() {
            return Verdict::Allow { read_only: !self.changes };
        }
        let (mut reasons, mut rules) = (Vec::new(), Vec::new());
        for doubt in &self.doubts {
            if reasons.len() < MAX_REASONS && !reasons.contains(&doubt.reason.as_str()) {
                reasons.push(&doubt.reason);
            }
            if rules.len() <= MAX_RULES {
                rules.extend(doubt.rule.clone().filter(|rule| !rules.contains(rule)));
            }
        }
        if rules.len() > MAX_RULES || self.doubts.iter().any(|doubt| doubt.rule.is_none()) {
            rules.clear();
        }
        let level = self.doubts.iter().try_fold(Approval::Ask, |highest, doubt| Some(highest.max(doubt.level?)));
        Verdict::Ask { reason: reasons.join(", and "), rules, level }
    }
}
