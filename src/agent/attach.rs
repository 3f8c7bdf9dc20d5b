//! Adding `@path` files and piped input to a prompt.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Agent;
use crate::{
    policy::Verdict,
    protocol::{Effect, Prompt, json, mention_starts},
    workspace::Page,
};

/// A pasted log may be full of `@`.
const MAX_MENTIONS: usize = 200;
const MAX_PATH_BYTES: usize = 4096;
/// Twenty photos, in a prompt or a whole conversation. They cost few tokens, but each request uploads them again.
pub(super) const MAX_MEDIA_BYTES: usize = 12 << 20;

impl Agent {
    pub(super) async fn attach(
        &self,
        text: String,
        piped: Option<String>,
        cancel: &CancellationToken,
    ) -> Result<Prompt> {
        let (mut words, mut prompt) = (mentions(&text), Prompt { text, ..Prompt::default() });
        if self.is_remote() {
            // An upload is kept on this machine.
            let far = Vec::from_iter(words.extract_if(.., |word| !self.workspace.spill.holds(word.as_ref())));
            if !far.is_empty() {
                let reply = self.await_far("attach", json!([far, piped.is_some()]), cancel).await?;
                let (attached, seen): (Prompt, Vec<(PathBuf, String)>) = json::read(&reply)?;
                (prompt.attachments, prompt.images) = (attached.attachments, attached.images);
                seen.into_iter().for_each(|(path, digest)| self.workspace.mark_seen(&path, digest));
            }
        }
        let max_bytes = self.attach_files(&words, piped.is_some(), &mut prompt, cancel).await?;
        if let Some(piped) = piped {
            if piped.len() > max_bytes {
                self.user.notice(
                    "the piped input is too long for the model, which gets its start, its end and a file to search",
                );
            }
            let piped = self.workspace.spill.abridge(&piped, max_bytes);
            prompt.attachments.push(format!("<stdin>\n{}\n</stdin>", piped.trim_end()));
        }
        prompt.attachments = prompt.attachments.into_iter().map(|text| self.user.redactor.redact(text)).collect();
        Ok(prompt)
    }

    /// Returns the room that each attachment has.
    pub(super) async fn attach_files(
        &self,
        words: &[String],
        is_piped: bool,
        prompt: &mut Prompt,
        cancel: &CancellationToken,
    ) -> Result<usize> {
        let paths = self.mentioned_paths(words);
        // Half of a known window, at four bytes to the token.
        let room =
            self.active_model().facts.window.map_or(4 << 20, |window| window.saturating_mul(2).min(4 << 20)) as usize;
        let max_bytes = (room / (paths.len() + usize::from(is_piped)).max(1)).max(1000);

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
            if prompt.images.iter().map(|image| image.base64.len()).sum::<usize>() > MAX_MEDIA_BYTES {
                bail!("with {shown}, the images and PDFs are over {} MiB; attach fewer at once", MAX_MEDIA_BYTES >> 20);
            }
        }
        Ok(max_bytes)
    }

    /// A word that names no file is ordinary text.
    fn mentioned_paths(&self, words: &[String]) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for word in words.iter().map(String::as_str) {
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

/// `@name` or `@"name with spaces"` at the start of a word.
fn mentions(text: &str) -> Vec<String> {
    let word = |at: usize| {
        let rest = &text[at + 1..];
        let word = match rest.chars().next() {
            Some(quote @ ('"' | '\'')) => rest[1..].split(quote).next(),
            _ => rest.split(char::is_whitespace).next(),
        };
        word.filter(|word| (1..MAX_PATH_BYTES).contains(&word.len())).map(str::to_owned)
    };
    mention_starts(text).take(MAX_MENTIONS).filter_map(word).collect()
}
