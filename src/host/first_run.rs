//! The questions that come before the first session.

use std::path::{Path, PathBuf};

use tokio::task::{JoinHandle, spawn_local};

use super::{Chosen, Handle, Models, connect, providers};
use crate::{
    config::edit::Editor,
    protocol::{Choice, Event, Op, Question, Report, StopReason},
    system,
    tools::User,
};

const WAKE_LOCK: &str = "Android pauses a turn once the screen is off, unless termigo holds Termux's wake lock during it. Letting go of that lock also ends one that you took yourself, as for sshd.";

pub struct FirstRun {
    pub models: Models,
    pub home: PathBuf,
    pub needs_model: bool,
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

    pub fn has_questions(&self) -> bool {
        self.needs_model || self.offers_wake_lock()
    }

    /// The handle's events end when the questions are answered, or given up.
    pub fn start(self) -> (Handle, JoinHandle<Option<Settled>>) {
        let (handle, user, mut ops) = connect(true, self.models.registry.redactor.clone());
        let task = spawn_local(async move {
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
            self.models.settings.wake_lock = Some(offer_wake_lock(user, &self.home).await);
        }
        Some(Settled { models: self.models, chosen })
    }
}

/// Declining counts as no, so that it is only ever asked once.
async fn offer_wake_lock(user: &User, home: &Path) -> bool {
    user.show(Event::Report { report: Report::Text(WAKE_LOCK.into()) });
    let choices = vec![Choice::new("no", "leave it alone"), Choice::new("yes", "during turns")];
    let answer = user.ask_for_text(Question::Pick { title: "Wake lock".into(), choices, takes_other: false }).await;
    let is_wanted = answer.as_deref() == Some("yes");
    let saved =
        Editor::open(home).and_then(|mut editor| editor.set("wake_lock", &is_wanted.to_string()).and(editor.save()));
    match saved {
        Ok(()) => user.show(Event::Report {
            report: Report::Text(format!("`termigo config set wake_lock {}` changes that.", !is_wanted)),
        }),
        Err(error) => user.notice(format!("{error:#}")),
    }
    is_wanted
}
