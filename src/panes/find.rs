//! Listing the panes, and picking one.

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use serde_json::json;

use super::{Failure, FailureKind, Tmux};
use crate::{platform, protocol::gist};

const HANDLE: &str = "tmux:session:";

const FIELDS: [&str; 22] = [
    "pane_id",
    "session_name",
    "session_id",
    "window_index",
    "pane_index",
    "@termigo_name",
    "pane_title",
    "window_name",
    "pane_tty",
    "pane_pid",
    "pane_current_command",
    "pane_current_path",
    "pane_width",
    "pane_height",
    "pane_dead",
    "pane_dead_status",
    "pane_in_mode",
    "pane_synchronized",
    "session_attached",
    "@termigo_owner",
    "@termigo_agent",
    "alternate_on",
];

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pane {
    pub id: String,
    pub handle: String,
    /// As tmux writes it: `SESSION:WINDOW.PANE`.
    pub address: String,
    pub session: String,
    /// The one that it was opened with, else the one that its program has set.
    pub title: String,
    pub window_name: String,
    pub tty: String,
    pub pid: i32,
    pub command: String,
    pub cwd: String,
    pub columns: u32,
    pub rows: u32,
    /// termigo itself runs in it.
    pub is_current: bool,
    /// termigo opened it for this workspace.
    pub is_own: bool,
    pub is_full_screen: bool,
    pub has_exited: bool,
    pub exit_code: Option<i32>,
    #[serde(skip)]
    pub(super) session_id: String,
    #[serde(skip)]
    pub(super) is_scrolling: bool,
    #[serde(skip)]
    pub(super) is_synchronized: bool,
    #[serde(skip)]
    pub(super) is_attached: bool,
    #[serde(skip)]
    pub(super) is_agent: bool,
}

impl Pane {
    fn read(fields: &[&str; FIELDS.len()], owner: &str) -> Option<Self> {
        let field = |name: &str| FIELDS.iter().position(|own| *own == name).and_then(|at| fields.get(at).copied());
        let text = |name| field(name).map(str::to_owned);
        let is = |name| field(name).is_some_and(|value| !["", "0"].contains(&value));
        let (id, session) = (text("pane_id")?.trim().to_owned(), text("session_name")?);
        Some(Self {
            handle: format!("{HANDLE}{id}"),
            address: format!("{session}:{}.{}", field("window_index")?, field("pane_index")?),
            title: text("@termigo_name").filter(|name| !name.is_empty()).or(text("pane_title"))?,
            window_name: text("window_name")?,
            tty: text("pane_tty")?,
            pid: field("pane_pid")?.parse().ok()?,
            command: text("pane_current_command")?,
            cwd: text("pane_current_path")?,
            columns: field("pane_width")?.parse().ok()?,
            rows: field("pane_height")?.parse().ok()?,
            is_current: platform::variable("TMUX_PANE").as_ref() == Some(&id),
            is_own: field("@termigo_owner")? == owner,
            is_full_screen: is("alternate_on"),
            has_exited: is("pane_dead"),
            exit_code: field("pane_dead_status")?.parse().ok(),
            session_id: text("session_id")?,
            is_scrolling: is("pane_in_mode"),
            is_synchronized: is("pane_synchronized"),
            is_attached: is("session_attached"),
            is_agent: is("@termigo_agent"),
            id,
            session,
        })
    }

    /// On one line.
    pub fn describe(&self) -> String {
        let doing = match (self.has_exited, self.exit_code) {
            (false, _) => format!("runs {} in {}", self.command, self.cwd),
            (true, code) => format!("has exited{}", code.map_or(String::new(), |code| format!(" with {code}"))),
        };
        gist(&format!("{} {:?} {doing}", self.id, self.title), 300)
    }
}

/// A pane must fit all that is given.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Selector<'a> {
    /// An id, a handle, an address, or a title.
    pub session: Option<&'a str>,
    pub title: Option<&'a str>,
    pub title_contains: Option<&'a str>,
    pub tty: Option<&'a str>,
    pub current: bool,
}

impl<'a> Selector<'a> {
    pub fn of(name: &'a str) -> Self {
        Self { session: Some(name.trim()), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        !self.current
            && [self.session, self.title, self.title_contains, self.tty].iter().flatten().all(|it| it.is_empty())
    }

    pub fn fits(&self, pane: &Pane) -> bool {
        let titles = [&pane.title, &pane.window_name];
        let is_titled = |title: &str| titles.iter().any(|own| *own == title);
        // Any program can set a title, so none may pass for another pane's id.
        let is_named = |name: &str| match name.trim_start_matches(HANDLE) {
            id if id.starts_with('%') => id == pane.id,
            _ => name == pane.address || is_titled(name),
        };
        let has = |part: &str| titles.iter().any(|own| own.to_lowercase().contains(&part.to_lowercase()));
        let is_on =
            |tty: &str| !pane.has_exited && pane.tty.trim_start_matches("/dev/") == tty.trim_start_matches("/dev/");
        self.session.is_none_or(is_named)
            && self.title.is_none_or(is_titled)
            && self.title_contains.is_none_or(has)
            && self.tty.is_none_or(is_on)
            && (!self.current || pane.is_current)
    }
}

impl Tmux<'_> {
    pub async fn list(&self) -> Result<Vec<Pane>> {
        // A title or a folder's name may hold any other separator.
        let mark = format!("<{:x}>", fastrand::u64(..));
        let format = String::from_iter(FIELDS.map(|field| format!("#{{{field}}}{mark}")));
        let listed = match self.run(&[&["list-panes", "-a", "-F", &format]], "").await {
            Err(error)
                if ["no server", "No such file", "no current target", "server exited"]
                    .iter()
                    .any(|it| error.to_string().contains(it)) =>
            {
                String::new()
            }
            listed => listed?,
        };
        let (fields, owner, mut panes) = (Vec::from_iter(listed.split(&mark)), self.owner(), Vec::<Pane>::new());
        for pane in fields.as_chunks().0.iter().filter_map(|fields| Pane::read(fields, &owner)) {
            // A window may be in several sessions.
            if panes.iter().all(|other| other.id != pane.id) {
                panes.push(pane);
            }
        }
        Ok(panes)
    }

    /// The only one that fits.
    pub async fn find(&self, selector: &Selector<'_>) -> Result<Pane> {
        ensure!(!selector.is_empty(), FailureKind::Usage.because("name a pane; list shows them"));
        let mut panes = self.list().await?;
        panes.retain(|pane| selector.fits(pane));
        let details = json!({"criteria": selector, "matches": panes});
        match (panes.pop(), panes.is_empty()) {
            (Some(pane), true) => Ok(pane),
            (None, _) => bail!(Failure { details, ..FailureKind::NotFound.because("no pane fits; list shows them") }),
            (Some(last), false) => {
                let ids = Vec::from_iter(panes.iter().chain([&last]).map(|pane| pane.id.as_str())).join(", ");
                let message = format!("nothing was done, as several panes fit ({ids}); give one's id");
                bail!(Failure { details, ..FailureKind::Ambiguous.because(message) })
            }
        }
    }
}
