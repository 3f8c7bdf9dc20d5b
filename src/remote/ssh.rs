//! Logging in with the system's OpenSSH, and starting termigo there. All of it happens within one connection.

use std::{fmt, process::Command, rc::Rc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use tokio::{
    io::{AsyncWriteExt, BufReader},
    net::unix::pipe,
    time::timeout,
};

use super::{Address, GREETING};
use crate::{
    jsonrpc::Framing,
    platform::{self, device, files},
    process::{Server, Supervisor},
    protocol::gist,
};

const START: &str = include_str!("start.sh");
const INSTALLER: &str = include_str!("../../release/install.sh");
const SHARED_MARK: &str = "# --ssh";

/// A shell's start-up files may print first.
const MAX_BANNER_LINES: usize = 2000;
const MAX_REASON_BYTES: usize = 600;

/// A master that it became would outlive the session. One that exists is used.
const OPTIONS: [&str; 4] = ["-T", "-C", "-oControlMaster=no", "-oRemoteCommand=none"];

/// The host cannot be reached now, which time may cure.
#[derive(Debug)]
pub(super) struct Unreachable(pub String);

impl fmt::Display for Unreachable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Unreachable {}

#[derive(Clone)]
pub struct Ssh {
    pub address: Address,
    pub supervisor: Rc<Supervisor>,
    /// Keys, which `SendEnv` could otherwise pass on.
    pub hidden_variables: Vec<String>,
}

/// A shell on the host, and later termigo in its place.
pub struct Login {
    host: String,
    pub(super) process: Server,
    pub(super) output: BufReader<pipe::Receiver>,
    pub(super) input: pipe::Sender,
}

impl Ssh {
    /// With `may_ask`, ssh has the terminal for a password or a new host key.
    pub fn log_in(&self, may_ask: bool) -> Result<Login> {
        let mut command = match platform::variable("TERMIGO_SSH") {
            Some(line) => {
                let words = shlex::split(&line).unwrap_or_default();
                let (program, arguments) =
                    words.split_first().context("TERMIGO_SSH is no command; check its quotes")?;
                let mut command = Command::new(program);
                command.args(arguments);
                command
            }
            None => Command::new(platform::find_program("ssh").with_context(|| {
                let package = if platform::termux_prefix().is_some() { "openssh" } else { "openssh-client" };
                format!("ssh is not installed; {} adds it", device::install_command(package))
            })?),
        };
        self.hidden_variables.iter().for_each(|name| _ = command.env_remove(name));
        command.args(OPTIONS).args((!may_ask).then_some("-oBatchMode=yes"));
        command.args(["--", &self.address.destination(), "sh"]);
        let start = if may_ask { Server::start_at_terminal } else { Server::start };
        let (process, output, input) = start(&self.supervisor, command)?;
        Ok(Login { host: self.address.host().into(), process, output: BufReader::new(output), input })
    }
}

impl Login {
    /// False if the host has no termigo of this version.
    pub async fn start_termigo(&mut self, patience: Duration) -> Result<bool> {
        let script = format!("version={} greeting='{GREETING}'\n{START}start\n", env!("CARGO_PKG_VERSION"));
        let silence = Unreachable(format!("cannot reach {}: it does not answer", self.host));
        Ok(timeout(patience, self.converse(script.as_bytes())).await.map_err(|_| silence)??.is_none())
    }

    /// The name of the release that runs there.
    pub async fn target(&mut self) -> Result<String> {
        let functions = INSTALLER.split(SHARED_MARK).nth(1).unwrap_or_default();
        let script = format!("#{functions}detect_target </dev/null; echo \"termigo says $target\"\n");
        self.converse(script.as_bytes()).await?.context("the host does not say what it is")
    }

    /// Also starts it. `target` must have come first.
    pub async fn install(&mut self, binary: &[u8]) -> Result<()> {
        self.converse(format!("receive {} {}\n", binary.len(), files::digest_of(binary)).as_bytes()).await?;
        ensure!(self.converse(binary).await?.is_none(), "termigo does not start on {}", self.host);
        Ok(())
    }

    /// Gives the script's answer, or `None` once termigo has greeted.
    async fn converse(&mut self, bytes: &[u8]) -> Result<Option<String>> {
        // If it does not listen, its last words say why.
        let _ = self.input.write_all(bytes).await;
        for _ in 0..MAX_BANNER_LINES {
            let Some(line) = Framing::Lines.read(&mut self.output).await? else { return Err(self.failure().await) };
            let line = files::decode(line.trim_ascii_end());
            if line.ends_with(GREETING) {
                return Ok(None);
            } else if let Some((_, answer)) = line.split_once("termigo says ") {
                return Ok(Some(answer.into()));
            }
        }
        bail!("the login on {} prints without end; check its shell's start-up files", self.host)
    }

    async fn failure(&self) -> anyhow::Error {
        let (status, errors) = (self.process.wait().await, self.process.errors());
        let mut last = Vec::from_iter(errors.lines().rev().take(3).map(|line| line.trim_start_matches("error: ")));
        last.reverse();
        let (host, said) = (&self.host, gist(&last.join(" "), MAX_REASON_BYTES));
        if errors.contains("Permission denied (") || errors.contains("Host key verification failed") {
            anyhow::anyhow!(
                "ssh cannot log in to {host}: {said}\nMake `ssh {host}` work without a question, as with ssh-copy-id."
            )
        } else if status.is_none_or(|status| status.code().is_none_or(|code| code == 255)) {
            Unreachable(format!("cannot reach {host}: {said}")).into()
        } else {
            anyhow::anyhow!("cannot start termigo on {host}: {said}")
        }
    }
}
