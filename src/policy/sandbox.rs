//! What the kernel forbids a command under a sandbox, termigo's own tools may not do either.

use super::Review;
use crate::{
    platform::files,
    protocol::{Effect, Sandbox},
};

impl Review<'_> {
    pub(super) fn sandbox(&mut self, effect: &Effect) {
        let places = &self.policy.places;
        let Some((profile, writable)) = &places.sandbox else { return };
        let is_read_only = *profile == Sandbox::ReadOnly;
        let forbidden = match effect {
            Effect::Write(path) | Effect::Memo(path) => {
                let path = files::resolve(path);
                let is_open =
                    (places.is_inside(&path) && !is_read_only) || writable.iter().any(|it| path.starts_with(it));
                (!is_open).then(|| format!("changing {}", places.show(&path)))
            }
            // termigo's own git would run the filters that a command can put in the repository.
            Effect::Worktree => Some("worktrees".into()),
            // tmux runs outside it.
            Effect::Pane { .. } => Some("panes".into()),
            Effect::ServerTool { is_read_only: false, .. } if is_read_only => Some("changes".into()),
            Effect::Host(_) | Effect::PrivateHost { .. } | Effect::ServerTool { is_local: false, .. } => {
                profile.is_offline().then(|| "the network".into())
            }
            _ => None,
        };
        forbidden.into_iter().for_each(|what| self.deny(format!("the sandbox {profile} forbids {what}")));
    }
}
