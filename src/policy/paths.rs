//! Judging access to a file, or to all that is under a folder.

use std::path::{Path, PathBuf};

use super::{Review, reach::Reach, rules::Access};
use crate::{config::Rule, platform::files, protocol::Approval};

/// Looking through more would take seconds on a phone; the user is asked instead.
const MAX_WALKED_ENTRIES: usize = 50_000;

impl Review<'_> {
    pub(super) fn path(&mut self, access: Access, named: &Path) {
        let resolved = self.restricted_path(access, named);
        self.protected_path(access, named, &resolved);
        self.ordinary_path(access, &resolved);
    }

    /// A memory file lies among protected ones, but is only text for the model.
    pub(super) fn memo(&mut self, tool: &str, named: &Path) {
        let resolved = self.restricted_path(Access::Write, named);
        if resolved != named {
            self.path(Access::Write, named);
        } else if self.policy.allow.tool(tool).is_none() {
            let original = self.policy.allow.copy.as_ref().map(|(_, original)| original.join(".termigo"));
            let is_projects =
                original.is_some_and(|folder| named.starts_with(folder) && !self.policy.places.is_secret(named));
            let (level, whose) = match is_projects || self.policy.places.is_inside(named) {
                true => (Approval::Edits, "this project"),
                false => (Approval::All, "all your projects"),
            };
            self.doubt(Some(level), format!("adds to the memory of {whose}"), Some(Rule::Tool(tool.into())));
        }
    }

    /// Applies deny and ask rules both to the path as named and to where it leads, which it returns.
    pub(super) fn restricted_path(&mut self, access: Access, named: &Path) -> PathBuf {
        let resolved = files::resolve(named);
        let named = tidy(named);
        self.restrict(|rules| rules.path(access, &resolved).or_else(|| rules.path(access, &named)));
        self.changes |= access == Access::Write;
        resolved
    }

    /// The reason to ask, if the path is protected and no rule names it.
    pub(super) fn protection(&self, access: Access, named: &Path, resolved: &Path) -> Option<String> {
        let places = &self.policy.places;
        // By name as well: `.bashrc` is often a link into a folder of dotfiles.
        let paths = [resolved, &tidy(named)];
        let reason = match access {
            Access::Read if paths.iter().any(|path| places.is_secret(path)) => {
                format!("reads {}, which may hold secrets", places.show(resolved))
            }
            Access::Write if paths.iter().any(|path| places.is_powerful(path)) => {
                format!("changes {}, which holds secrets or settings that run code", places.show(resolved))
            }
            _ => return None,
        };
        self.policy.allow.protected_path(access, resolved).is_none().then_some(reason)
    }

    pub(super) fn protected_path(&mut self, access: Access, named: &Path, resolved: &Path) {
        if let Some(reason) = self.protection(access, named, resolved) {
            let rule = self.policy.places.is_powerful(resolved).then(|| self.rule_for(access, resolved));
            self.doubt(Some(Approval::All), reason, rule);
        }
    }

    pub(super) fn ordinary_path(&mut self, access: Access, path: &Path) {
        let places = &self.policy.places;
        if self.policy.allow.path(access, path).is_some() {
            return;
        }
        let shown = places.show(path);
        match (access, places.is_inside(path)) {
            (Access::Read, true) => {}
            (Access::Read, false) if places.is_spill(path) || places.is_users_skill(path) => {}
            (Access::Read, false) => {
                let is_narrow =
                    |folder: &&Path| folder.parent().is_some() && Some(*folder) != places.user_home.as_deref();
                let scope = path.parent().filter(is_narrow).filter(|_| !path.is_dir() && !places.is_secret(path));
                let rule = self.rule_for(access, scope.unwrap_or(path));
                self.doubt(Some(Approval::All), format!("reads {shown}, outside the workspace"), Some(rule));
            }
            (Access::Write, true) => {
                self.doubt(Some(Approval::Edits), format!("changes {shown}"), Some(Rule::Edit("./**".into())))
            }
            (Access::Write, false) => {
                self.doubt(
                    Some(Approval::All),
                    format!("changes {shown}, outside the workspace"),
                    Some(self.rule_for(access, path)),
                );
            }
        }
    }

    fn rule_for(&self, access: Access, path: &Path) -> Rule {
        let places = &self.policy.places;
        let start = if places.is_inside(path) { "./" } else { "" };
        let pattern =
            format!("{start}{}{}", globset::escape(&places.show(path)), if path.is_dir() { "/**" } else { "" });
        if access == Access::Read { Rule::Read(pattern) } else { Rule::Edit(pattern) }
    }

    /// Looks under a resolved folder for what a recursive command must not touch unasked.
    /// Returns the reason to ask that only a rule for the very command can remove.
    pub(super) fn tree(&mut self, access: Access, folder: &Path, reach: &Reach) -> Option<String> {
        let policy = self.policy;
        let minds_secrets =
            policy.approval < Approval::All && access == Access::Read && !policy.places.is_secret(folder);
        if !(minds_secrets || policy.deny.has_paths(access) || policy.ask.has_paths(access)) || !folder.is_dir() {
            return None;
        }
        let mut doubt = None;
        for entry in reach.entries(folder) {
            self.walked += 1;
            if self.walked > MAX_WALKED_ENTRIES {
                let reason = format!("goes through {}, which is too large to check", policy.places.show(folder));
                if policy.deny.has_paths(access) {
                    self.doubt(None, reason.clone(), None);
                }
                return Some(reason);
            }
            let Some(file) = entry else { continue };
            if let Some(rule) = policy.deny.path(access, &file) {
                self.deny(format!(
                    "it would reach {}, which the rule {rule} denies; name narrower paths",
                    policy.places.show(&file)
                ));
                break;
            }
            self.restrict(|rules| rules.path(access, &file));
            if minds_secrets
                && doubt.is_none()
                && policy.places.is_secret(&file)
                && policy.allow.protected_path(access, &file).is_none()
            {
                doubt = Some(format!(
                    "reaches {}, which may hold secrets (the grep tool skips such files)",
                    policy.places.show(&file)
                ));
            }
        }
        doubt
    }
}

/// Removes `.` and `..` by the letters alone.
pub(super) fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidied, part| {
        match part {
            std::path::Component::ParentDir => drop(tidied.pop()),
            part => tidied.push(part),
        }
        tidied
    })
}
