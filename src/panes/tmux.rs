//! Running tmux's commands.

use std::{
    io,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::Result;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    time::timeout,
};

use super::{Failure, FailureKind::Backend};
use crate::{
    platform::{self, device, files},
    protocol::gist,
    workspace::Workspace,
};

pub(super) const ANSWER_WAIT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 16 << 20;

pub struct Tmux<'a> {
    pub workspace: &'a Workspace,
}

pub(super) fn refusal(said: &str) -> Failure {
    Backend.because(format!("tmux says: {}", gist(said, 300)))
}

pub(super) fn silence() -> Failure {
    Backend.because("tmux does not answer; its server may be stopped")
}

async fn read(output: pipe::Receiver) -> Result<String> {
    let mut bytes = Vec::new();
    output.take(MAX_ANSWER_BYTES).read_to_end(&mut bytes).await?;
    Ok(files::decode(&bytes))
}

impl Tmux<'_> {
    pub(super) fn command(&self, commands: &[&[&str]]) -> Result<Command> {
        let missing = || Backend.because(format!("tmux is not installed; {} adds it", device::install_command("tmux")));
        let mut command = self.workspace.shell.attended(platform::find_program("tmux").ok_or_else(missing)?);
        command.arg("-u");
        for (at, words) in commands.iter().enumerate() {
            // A semicolon at a word's end would start another command.
            let escaped =
                |word: &&str| word.strip_suffix(';').map_or((*word).to_owned(), |start| format!("{start}\\;"));
            command.args((at > 0).then_some(";")).args(words.iter().map(escaped));
        }
        Ok(command)
    }

    pub(super) async fn run(&self, commands: &[&[&str]], input: &str) -> Result<String> {
        let (process, output, mut its_input) = self.workspace.shell.start_server(self.command(commands)?)?;
        let run = async {
            let _ = its_input.write_all(input.as_bytes()).await;
            drop(its_input);
            (read(output).await, process.wait().await)
        };
        match timeout(ANSWER_WAIT, run).await.map_err(|_| silence())? {
            (said, Some(status)) if status.success() => said,
            _ => Err(refusal(&process.errors()).into()),
        }
    }

    /// For what may start tmux's server, which must outlive termigo. Its errors are among what it says.
    pub(super) async fn run_detached(&self, commands: &[&[&str]]) -> Result<String> {
        let (mut command, (output, its_output)) = (self.command(commands)?, io::pipe()?);
        command.stdin(Stdio::null()).stdout(its_output.try_clone()?).stderr(its_output);
        self.workspace.shell.detach(command, "tmux")?;
        timeout(ANSWER_WAIT, read(pipe::Receiver::from_owned_fd(output.into())?)).await.map_err(|_| silence())?
    }
}
