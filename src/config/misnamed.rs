//! Files that were surely meant to be read, and are not, as their names are a little off.

use std::{fs, path::Path};

/// How a name starts, and the one that is read.
const MEANT: [(&str, &str); 6] = [
    ("config", "config.json"),
    ("settings", "config.json"),
    ("mcp", "mcp.json"),
    ("tools", "tools.json"),
    ("memory", "memory.md"),
    ("hooks", "hooks"),
];
const ENDINGS: [&str; 6] = ["", "json", "jsonc", "json.txt", "md", "md.txt"];

/// For termigo's home, or a project's `.termigo`.
pub fn notices(folder: &Path) -> Vec<String> {
    let notice = |entry: fs::DirEntry| {
        let name = entry.file_name().to_str()?.to_lowercase();
        let (stem, ending) = name.split_once('.').unwrap_or((&name, ""));
        let (_, meant) = MEANT.into_iter().find(|(start, _)| *start == stem && ENDINGS.contains(&ending))?;
        let place = if meant == "hooks" && !ending.is_empty() { "hooks/hooks.json" } else { meant };
        let is_other_folder = meant != "hooks" && entry.path().is_dir();
        (!is_other_folder && !folder.join(place).exists())
            .then(|| format!("{} is not read; rename it to {place}", entry.path().display()))
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(notice).collect()
}
