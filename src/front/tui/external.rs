//! Editing the draft in the user's own editor.

use std::{io::Write, process::Command};

use anyhow::{Context, Result, ensure};

use super::{Device, keyboard::MAX_PASTE_BYTES};
use crate::platform::{self, files};

pub async fn edit(draft: &str, device: &Device) -> Result<String> {
    let editor = platform::editor().context("found no editor; set EDITOR to one, such as nano")?;
    // Android has no folder for temporary files that every build could count on.
    files::create_private_folder(&device.home)?;
    let mut file = tempfile::Builder::new()
        .prefix("prompt-")
        .suffix(".md")
        .tempfile_in(&device.home)
        .context("cannot save the draft")?;
    file.write_all(draft.as_bytes()).context("cannot save the draft")?;

    // By convention the variable is a command line, with options of its own.
    let mut command = Command::new(platform::small_shell()?);
    command.args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(file.path());
    let status = (device.run)(command).await?;
    ensure!(status.is_some_and(|status| status.success()), "{editor} failed, so the draft is as it was");
    match files::read_text(file.path(), MAX_PASTE_BYTES as u64) {
        Ok(text) => Ok(text
            .context("the file is gone, so the draft is as it was")?
            .replace("\r\n", "\n")
            .trim_end_matches('\n')
            .into()),
        Err(error) => Err(error).context(format!("cannot take the draft, which stays in {}", file.keep()?.1.display())),
    }
}
