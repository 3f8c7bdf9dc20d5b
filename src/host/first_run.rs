//! The questions that come before the first session.

use std::path::{Path, PathBuf};

use super::{Chosen, Handle, Models, connect, providers};
use crate::{
    config::edit::Editor,
    platform::{device, spawn_for},
    protocol::{Choice, Event, Op, Question, Report, StopReason},
    system,
    tools::User,
};

/// A setting that is offered once.
struct Offer {
    key: &'static str,
    title: &'static str,
    about: &'static str,
    /// What no and yes mean.
    notes: [&'static str; 2],
}

const WAKE_LOCK: Offer = Offer {
    key: "wake_lock",
    title: "Wake lock",
    about: "Android pauses a turn once the screen is off, unless termigo holds Termux's wake lock during it. Letting go of that lock also ends one that you took yourself, as for sshd.",
    notes: ["leave it alone", "during turns"],
};

const DETACH: Offer = Offer {
    key: "detach_on_hangup",
    title: "Go on if the link drops",
    about: "If this SSH connection drops, a turn can go on in the background. It still waits for approvals, and `termigo attach` rejoins it.",
    notes: ["stop the turn", "keep working"],
};

pub struct FirstRun {
    pub models: Models,
    pub home: PathBuf,
    pub needs_model: bool,
    pub can_detach: bool,
}

pub struct Settled {
    pub models: Models,
    /// If one was needed.
    pub chosen: Option<Chosen>,
}

impl FirstRun {
    fn offers_wake_lock(&self) -> bool {
        self.models.settings.wake_lock.is_none() && system::has_wake_lock()
    }

    fn offers_detach(&self) -> bool {
        self.can_detach && self.models.settings.detach_on_hangup.is_none() && device::is_remote_login()
    }

    pub fn has_questions(&self) -> bool {
        self.needs_model || self.offers_wake_lock() || self.offers_detach()
    }

    /// The handle's events end when the questions are answered, or given up.
    pub fn start(self) -> (Handle, impl Future<Output = anyhow::Result<Option<Settled>>>) {
        let (handle, user, mut ops, _) = connect(&self.home, true, self.models.registry.redactor.clone());
        let task = spawn_for(async move {
            user.show(Event::Look { theme: self.models.settings.theme, keymap: self.models.settings.keymap });
            let listen = async {
                while let Some(Op::Answer { id, answer }) = ops.recv().await {
                    user.answer(id, answer);
                }
            };
            let settled = tokio::select! {
                settled = self.ask(&user) => settled,
                () = listen => None,
            };
            let (session_id, text, usage) = Default::default();
            user.tell(Event::End { session_id, stop_reason: StopReason::EndTurn, text, usage });
            settled
        });
        (handle, task)
    }

    async fn ask(mut self, user: &User) -> Option<Settled> {
        let chosen = match self.needs_model {
            true => Some(providers::choose_at_first_run(&mut self.models, user, &self.home).await?),
            false => None,
        };
        if self.offers_wake_lock() {
            self.models.settings.wake_lock = Some(offer(&WAKE_LOCK, user, &self.home).await);
        }
        if self.offers_detach() {
            self.models.settings.detach_on_hangup = Some(offer(&DETACH, user, &self.home).await);
        }
        Some(Settled { models: self.models, chosen })
    }
}

/// Declining counts as no, so that it is only ever asked once.
async fn offer(Offer { key, title, about, notes: [no, yes] }: &Offer, user: &User, home: &Path) -> bool {
    user.show(Event::Report { report: Report::Text((*about).into()) });
    let choices = vec![Choice::new("no", *no), Choice::new("yes", *yes)];
    let answer = user.ask_for_text(Question::Pick { title: (*title).into(), choices, takes_other: false }).await;
    let is_wanted = answer.as_deref() == Some("yes");
    match Editor::save_one(home, key, &is_wanted.to_string()) {
        Ok(()) => user.show(Event::Report {
            report: Report::Text(format!("`termigo config set {key} {}` changes that.", !is_wanted)),
        }),
        Err(error) => user.notice(format!("{error:#}")),
    }
    is_wanted
}
