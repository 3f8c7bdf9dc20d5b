//! The instruction files, which every request carries.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use crate::platform::files;

const NAMES: [&str; 4] = ["USER.md", "AGENTS.md", "CLAUDE.md", "TERMIGO.md"];

/// Every request carries them. This is several times the size that people write.
const MAX_FILE_BYTES: u64 = 64 << 10;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Instructions {
    pub path: PathBuf,
    pub text: String,
}

/// The instruction files of termigo's home and of each folder from the root down to the workspace, so that the most
/// specific comes last. Also returns what the user should know about files that were cut or left out.
pub fn instructions(
    home: &Path,
    workspace: &Path,
    may_read: impl Fn(&Path) -> bool,
) -> (Vec<Instructions>, Vec<String>) {
    let mut folders: Vec<_> = workspace.ancestors().chain([home]).collect();
    folders.reverse();
    let (mut found, mut notices) = (Vec::<Instructions>::new(), Vec::new());
    for path in folders.into_iter().flat_map(candidates) {
        let target = files::resolve(&path);
        // A repository could otherwise link AGENTS.md to any file, and have it sent with the first request.
        let is_instructions =
            NAMES.iter().any(|name| target.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name)));
        let is_own_markdown = target.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md"))
            && path.parent().is_some_and(|folder| folder == home || target.starts_with(folder));
        if !(is_instructions || is_own_markdown) || !may_read(&target) {
            notices.push(format!(
                "left out {}: it leads to {}, which is denied or not its folder's own Markdown",
                path.display(),
                target.display()
            ));
            continue;
        }
        let mut bytes = Vec::new();
        match files::open_regular(&target).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)) {
            Err(error) => notices.push(format!("left out {}: {error}", path.display())),
            Ok(length) if length as u64 == MAX_FILE_BYTES => {
                notices.push(format!(
                    "only the first {} KiB of {} are used; shorten it",
                    MAX_FILE_BYTES >> 10,
                    path.display()
                ));
            }
            Ok(_) => {}
        }
        let text = files::with_line_feeds(&files::decode(&bytes)).trim().to_owned();
        // CLAUDE.md is often a link to AGENTS.md, a copy of it, or a line that points to it.
        if !text.is_empty() && text != "@AGENTS.md" && found.iter().all(|earlier| earlier.text != text) {
            found.push(Instructions { path, text });
        }
    }
    (found, notices)
}

/// In any letter case. Where a folder may be entered but not listed, as on Android, the usual spelling is tried.
fn candidates(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else {
        return NAMES.iter().map(|name| folder.join(name)).filter(|path| path.exists()).collect();
    };
    let rank = |entry: fs::DirEntry| {
        Some((NAMES.iter().position(|name| entry.file_name().eq_ignore_ascii_case(name))?, entry.path()))
    };
    let mut found: Vec<_> = entries.flatten().filter_map(rank).collect();
    found.sort_unstable();
    found.into_iter().map(|(_, path)| path).collect()
}
