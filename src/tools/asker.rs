//! A session's user, for a server's questions and for signing in.

use std::{cell::Cell, rc::Rc};

use futures_util::future::LocalBoxFuture;
use tokio_util::sync::CancellationToken;

use super::User;
use crate::{
    auth::{Open, Person},
    protocol::{Answer, Event, Question, Report},
    system::Services,
};

pub struct Asker {
    user: Rc<User>,
    /// Within a turn. A command has none, and may sign in.
    turn: Option<CancellationToken>,
    services: Rc<Services>,
    questions: Cell<u32>,
}

impl Asker {
    pub fn of(user: &Rc<User>, services: &Rc<Services>, turn: Option<&CancellationToken>) -> Rc<dyn Person> {
        Rc::new(Self { user: user.clone(), turn: turn.cloned(), services: services.clone(), questions: Cell::new(0) })
    }
}

impl Person for Asker {
    fn may_sign_in(&self) -> bool {
        self.turn.is_none() && self.user.is_present
    }

    fn questions(&self) -> u32 {
        self.questions.get()
    }

    fn tell(&self, text: &str) {
        match self.user.is_present {
            true => self.user.tell(Event::Report { report: Report::Text(text.into()) }),
            false => self.user.notice(text),
        }
    }

    fn ask<'a>(&'a self, text: &'a str, options: &'a [String]) -> LocalBoxFuture<'a, Option<String>> {
        Box::pin(async move {
            let _open = self.user.is_present.then(|| Open::count(&self.questions))?;
            let question = match options {
                [] if self.turn.is_none() => Question::Line { title: text.into(), is_secret: false },
                _ => Question::Open { text: text.into(), options: options.into() },
            };
            match self.user.ask(question, &self.turn.clone().unwrap_or_default()).await? {
                Answer::Text(text) => Some(text),
                _ => None,
            }
        })
    }

    fn open<'a>(&'a self, url: &'a str) -> LocalBoxFuture<'a, ()> {
        Box::pin(async move {
            let is_opened = self.services.open(url).await.unwrap_or(false);
            self.tell(crate::auth::invitation(is_opened));
            self.user.show(Event::Report { report: Report::Verbatim(url.into()) });
        })
    }
}
