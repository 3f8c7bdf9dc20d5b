//! Adding `@path` files and piped input to a prompt.

use std::path::PathBuf;

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::Agent;
use crate::{
    policy::Verdict,
    process::Capture,
    protocol::{Effect, Prompt, mention_starts},
    workspace::Page,
};

/// A pasted log may be full of `@`.
const MAX_MENTIONS: usize = 200;

impl Agent {
    pub(super) async fn attach(
        &self,
        text: String,
        piped: Option<String>,
        cancel: &CancellationToken,
    ) -> Result<Prompt> {
        let paths = self.mentioned_paths(&text);
        let mut prompt = Prompt { text, ..Prompt::default() };
        // Half of a known window, at four bytes to the token.
        let room =
            self.active_model().facts.window.map_or(4 << 20, |window| window.saturating_mul(2).min(4 << 20)) as usize;
        let max_bytes = (room / (paths.len() + usize::from(piped.is_some())).max(1)).max(1000);

        for path in paths {
            let shown = self.workspace.show(&path);
            // Naming a file is the user's approval, but a deny rule still holds.
            if let Verdict::Deny(reason) = self.policy().judge("@path", &[Effect::Read(path.clone())]) {
                bail!("cannot attach {shown}: {reason}");
            }
            let (max_bytes, takes_pdf) = (max_bytes.min(self.max_output() * 4), self.active_model().facts.pdfs);
            let page = Page { first_line: 1, max_lines: u64::MAX, max_bytes, takes_pdf };
            let content = self.workspace.read(&path, page, cancel).await?;
            prompt.attachments.push(format!("<file path={shown:?}>\n{}\n</file>", content.text.trim_end_matches('\n')));
            prompt.images.extend(content.image);
        }
        if let Some(piped) = piped {
            if piped.len() > max_bytes {
                self.user.notice(
                    "the piped input is too long for the model, which gets its start, its end and a file to search",
                );
            }
            let mut capture = Capture::new(max_bytes, self.workspace.spill.clone());
            capture.push(piped.as_bytes());
            prompt.attachments.push(format!("<stdin>\n{}\n</stdin>", capture.take().trim_end()));
        }
        prompt.attachments = prompt.attachments.into_iter().map(|text| self.user.redactor.redact(text)).collect();
        Ok(prompt)
    }

    /// `@name` or `@"name with spaces"` at the start of a word. One that names no file is ordinary text.
    fn mentioned_paths(&self, text: &str) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for at in mention_starts(text).take(MAX_MENTIONS) {
            let rest = &text[at + 1..];
            let word = match rest.chars().next() {
                Some(quote @ ('"' | '\'')) => rest[1..].split(quote).next(),
                _ => rest.split(char::is_whitespace).next(),
            };
            let word = word.unwrap_or_default();
            let names =
                [word, word.trim_end_matches(|letter| ".,;:!?)]".contains(letter)), word.trim_end_matches("'s")];
            let found = names
                .into_iter()
                .filter(|name| !name.is_empty())
                .map(|name| self.workspace.locate(name))
                .find(|path| path.exists());
            match found {
                Some(path) if !paths.contains(&path) => paths.push(path),
                None if names[1].contains('.') && !word.contains('(') => {
                    self.user.notice(format!("@{} is no file, so nothing is attached for it", names[1]))
                }
                _ => {}
            }
        }
        paths
    }
}
