//! What a subcommand needs that starts programs or asks questions, outside of any session.

use std::{
    cell::Cell,
    io::{self, Write},
    rc::Rc,
};

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use tokio::sync::Mutex;

use crate::{
    auth::{self, Open, Person},
    front::{
        Signals, line,
        terminal::{self, remark, say, visible},
        tui,
    },
    host::{Models, Site},
    platform,
    platform::in_background,
    process::Supervisor,
    protocol::{Report, words::pick},
    system::Services,
    workspace::Workspace,
};

pub struct Errand {
    pub site: Site,
    pub models: Models,
    pub person: Rc<dyn Person>,
    supervisor: Rc<Supervisor>,
}

impl Errand {
    /// Ends all that the work has started, also at Ctrl+C.
    pub async fn run(site: Site, wants_sign_in: bool, work: impl AsyncFnOnce(&Self) -> Result<u8>) -> Result<u8> {
        let (supervisor, mut signals) = (Rc::new(Supervisor::default()), Signals::default());
        let may_sign_in = wants_sign_in || terminal::is_interactive() || platform::variable("BROWSER").is_some();
        let (services, (questions, reading)) = (Services::new(supervisor.clone(), &site.home), Default::default());
        let errand = Self {
            models: site.models()?,
            site,
            person: Rc::new(Console { services, may_sign_in, questions, reading }),
            supervisor,
        };
        signals.catch()?;
        let outcome = tokio::select! {
            outcome = work(&errand) => outcome,
            signal = signals.next() => Ok(crate::front::exit_code_for(signal)),
        };
        errand.supervisor.shut_down().await;
        outcome
    }

    pub fn workspace(&self) -> Workspace {
        Workspace::new(
            self.site.workspace.clone(),
            self.site.home.clone(),
            self.supervisor.clone(),
            self.models.hidden_variables(),
        )
    }

    /// Rows are laid out for a narrow screen.
    pub fn print(&self, report: Report) -> Result<()> {
        let row =
            |(name, about): &(String, String)| format!("{name}\n{}", tui::indented(about, 2)).trim_end().to_owned();
        let text = match report {
            Report::Rows(rows) => Vec::from_iter(rows.iter().map(row)).join("\n"),
            other => other.to_string(),
        };
        Ok(say(&self.models.registry.redactor.redact(text))?)
    }
}

struct Console {
    services: Services,
    may_sign_in: bool,
    questions: Cell<u32>,
    /// A read cannot be called off, so the next question takes it over.
    reading: Mutex<Option<LocalBoxFuture<'static, Result<Option<String>>>>>,
}

impl Person for Console {
    fn may_sign_in(&self) -> bool {
        self.may_sign_in
    }

    fn may_be_away(&self) -> bool {
        !terminal::is_interactive()
    }

    fn questions(&self) -> u32 {
        self.questions.get()
    }

    fn tell(&self, text: &str) {
        remark(text);
    }

    fn ask<'a>(&'a self, text: &'a str, options: &'a [String]) -> LocalBoxFuture<'a, Option<String>> {
        Box::pin(async move {
            let mut reading = self.reading.lock().await;
            let _open = Open::count(&self.questions);
            let numbered = line::numbered(options.iter().cloned());
            terminal::discard_input();
            let _ = write!(io::stderr(), "{}\n? ", visible(&format!("{text}{numbered}")));
            let line = reading.get_or_insert_with(|| Box::pin(in_background(|| Ok(terminal::read_line())))).await;
            *reading = None;
            let line = line.ok().flatten().ok_or_else(|| remark("")).ok()?;
            Some(pick(options, &line).cloned().unwrap_or(line))
        })
    }

    fn open<'a>(&'a self, url: &'a str) -> LocalBoxFuture<'a, ()> {
        Box::pin(async move {
            let is_opened = self.services.open(url).await.unwrap_or(false);
            remark(&format!("{}\n{url}", auth::invitation(is_opened)));
            // A long address is hard to select on a phone.
            if !is_opened && terminal::is_interactive() {
                let _ = writeln!(
                    io::stderr(),
                    "{}It is on your terminal's clipboard too.",
                    terminal::clipboard_sequence(url)
                );
            }
        })
    }
}
