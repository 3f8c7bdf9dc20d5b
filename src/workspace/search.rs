//! Finding files by name, and the bounded listing that every search gives.

use std::{
    fmt::Write,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{
    Workspace,
    walk::{Scope, Walk},
};
use crate::platform::{files::show, in_background};

pub struct Found {
    pub text: String,
    /// The text only says that there is nothing.
    pub is_empty: bool,
}

impl Workspace {
    pub async fn glob(&self, scope: Scope) -> Result<Found> {
        self.search(scope, |walk, listing| {
            for file in walk {
                if !listing.add(&format!("{}\n", show(&listing.workspace, &file))) {
                    break;
                }
            }
            Ok("No files match.")
        })
        .await
    }

    /// Paths below the root, one to a line, for as many files as the scope's size and its time allow.
    pub async fn file_names(&self, scope: Scope, time: Duration) -> Result<String> {
        let (max_bytes, deadline) = (scope.max_bytes, Instant::now() + time);
        in_background(move || {
            let (mut walk, mut names) = (Walk::new(scope)?, String::new());
            while let Some(file) = walk.next().filter(|_| names.len() < max_bytes && Instant::now() < deadline) {
                writeln!(names, "{}", show(&walk.root, &file))?;
            }
            Ok(names)
        })
        .await
    }

    /// `work` fills the listing, and returns what to say if it stays empty.
    pub(super) async fn search(
        &self,
        scope: Scope,
        work: impl FnOnce(&mut Walk, &mut Listing) -> Result<&'static str> + Send + 'static,
    ) -> Result<Found> {
        let named = scope.path.clone();
        let mut listing = Listing {
            workspace: self.root.clone(),
            text: String::new(),
            max_bytes: scope.max_bytes,
            is_full: false,
            notes: Vec::new(),
        };
        let search = move || {
            let mut walk = Walk::new(scope)?;
            let if_empty = work(&mut walk, &mut listing)?;
            ensure!(!walk.cancel.is_cancelled(), "interrupted");
            let is_empty = listing.text.is_empty();
            if listing.is_full {
                listing.notes.push("There is more; narrow the search.".into());
            } else if is_empty {
                listing.text = format!("{if_empty} Ignored files were skipped; name their folder to search it.\n");
            }
            if walk.withheld > 0 {
                listing.notes.push(format!("{} secret or denied file(s) were skipped.", walk.withheld));
            }
            listing.notes.iter().try_for_each(|note| writeln!(listing.text, "[{note}]"))?;
            Ok(Found { text: listing.text, is_empty })
        };
        in_background(search).await.map_err(|error| self.cannot("search", &named, error))
    }
}

pub(super) struct Listing {
    pub workspace: PathBuf,
    text: String,
    pub max_bytes: usize,
    is_full: bool,
    pub notes: Vec<String>,
}

impl Listing {
    /// False once there is no more room.
    pub fn add(&mut self, line: &str) -> bool {
        self.is_full |= self.text.len() + line.len() > self.max_bytes;
        if !self.is_full {
            self.text.push_str(line);
        }
        !self.is_full
    }
}
