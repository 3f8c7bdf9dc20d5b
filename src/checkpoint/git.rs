//! Git as a second store of contents. It is only ever read.

use std::{
    io::{BufRead, BufReader, Seek, Write},
    path::Path,
    process::{Command, Stdio},
    rc::Rc,
};

use anyhow::{Context, Result};

use super::{Store, in_background, objects::Id};
use crate::{
    platform::{self, files, git_index},
    process::Supervisor,
};

/// So few are copied all the same, which protects them from the loss of `.git` too.
const MAX_COPIED: usize = 300;

/// What the workspace's own repository has in its index, sorted. One nested in it may be deleted whole.
pub fn contents(workspace: &Path) -> Vec<Id> {
    let mut ids = Vec::new();
    let read = files::git_root(workspace).and_then(|root| git_index::read(root, |_, id| ids.push(Id(id))));
    if read.is_none() || ids.len() <= MAX_COPIED || platform::find_program("git").is_none() {
        return Vec::new();
    }
    ids.sort_unstable();
    ids
}

/// Copies into the store those of the contents that it lacks, as far as git has them.
pub async fn fetch(store: &Store, supervisor: &Rc<Supervisor>, wanted: impl Iterator<Item = Id>) -> Result<()> {
    let names: String = wanted.filter(|id| !store.objects.has(*id)).map(|id| id.hex() + "\n").collect();
    let Some(git) = platform::find_program("git").filter(|_| !names.is_empty()) else { return Ok(()) };
    let (mut input, mut output) = (tempfile::tempfile_in(&store.folder)?, tempfile::tempfile_in(&store.folder)?);
    input.write_all(names.as_bytes()).and_then(|()| input.rewind())?;
    let mut command = Command::new(git);
    // On shared storage, git takes every repository for somebody else's.
    command.args([
        "-c",
        "safe.directory=*",
        "-c",
        "protocol.allow=never",
        "--no-replace-objects",
        "cat-file",
        "--batch",
    ]);
    command.current_dir(&store.root).env("GIT_NO_LAZY_FETCH", "1").env_remove("GIT_DIR");
    command.stdin(input).stdout(output.try_clone()?).stderr(Stdio::null());
    supervisor.spawn(command)?.wait().await;

    in_background(store, move |store| {
        output.rewind()?;
        let (mut output, mut line) = (BufReader::new(output), String::new());
        while output.read_line(&mut line)? > 0 {
            if let [_, "blob", length] = line.split_whitespace().collect::<Vec<_>>()[..] {
                store.objects.add(&mut output, length.parse()?).context("cannot copy a file out of git")?;
            }
            line.clear();
        }
        Ok(())
    })
    .await
}
