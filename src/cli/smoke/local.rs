//! The checks of processes, files and the terminal.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::{
        fd::AsFd,
        unix::fs::{MetadataExt, OpenOptionsExt},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use nix::{
    fcntl::OFlag,
    libc,
    poll::{PollFd, PollFlags, poll},
    pty,
    sys::termios,
    unistd::{Pid, dup, dup2_stdin},
};
use tokio::time::{sleep, timeout};

use super::Bench;
use crate::{
    platform::{self, database, device, files},
    process::{self, describe_exit},
    workspace::Workspace,
};

const OUTPUT_LIMIT: usize = 4000;
const DEATH_WAIT: Duration = Duration::from_secs(2);
const KEY_WAIT_MS: u16 = 3000;

fn workspace(bench: &Bench) -> Workspace {
    Workspace::new(bench.folder.into(), bench.folder.into(), bench.supervisor.clone(), Vec::new())
}

pub async fn shell(bench: &Bench<'_>) -> Result<String> {
    let job = workspace(bench).shell.run("echo $((6 * 7)) | cat; echo é >&2; exit 3", OUTPUT_LIMIT)?;
    job.wait().await;
    let (output, status) = (job.take_output(), job.status().context("it has no status")?);
    ensure!(
        output.contains("42\n") && output.contains("é\n") && status.code() == Some(3),
        "{} gave {} and {output:?}, not exit code 3 and \"42\\né\"",
        platform::command_shell()?.display(),
        describe_exit(status)
    );
    Ok("pipes and exit codes".into())
}

pub async fn group_kill(bench: &Bench<'_>) -> Result<String> {
    // Both ignore TERM, so only the KILL after it can end them.
    let job = workspace(bench).shell.run("trap '' TERM; sleep 30 & echo child $!; wait", OUTPUT_LIMIT)?;
    let started = async {
        loop {
            job.next_live_output().await;
            let output = job.first_output();
            if let Some(pid) =
                output.split_inclusive('\n').find_map(|line| line.strip_prefix("child ")?.strip_suffix('\n'))
            {
                break pid.parse().ok().map(Pid::from_raw);
            }
        }
    };
    let child = tokio::select! {
        child = started => child,
        () = job.wait() => None,
    };
    let child = child.filter(|child| process::is_alive(*child)).context("the shell started no `sleep`")?;
    job.stop().await;
    let gone = async {
        while process::is_alive(child) || job.status().is_none() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(DEATH_WAIT, gone).await.ok().context("a command's child outlived it")?;
    Ok("a whole process group".into())
}

pub async fn bounded_output(bench: &Bench<'_>) -> Result<String> {
    const PRINTED: u64 = 2_000_011;
    let workspace = workspace(bench);
    let job = workspace.shell.run("echo first; yes 2>/dev/null | head -n 1000000; echo last", OUTPUT_LIMIT)?;
    job.wait().await;
    let output = job.take_output();
    let is_bounded = output.len() < 2 * OUTPUT_LIMIT && output.contains("first\n") && output.ends_with("last\n");
    ensure!(is_bounded, "its start and end were not kept: {:.100}", output);
    let saved = workspace.spill.named_in(&output).and_then(|path| fs::metadata(path).ok()).map_or(0, |file| file.len());
    ensure!(saved >= PRINTED, "only {saved} of {PRINTED} bytes were saved");
    Ok("2 MB cut to 4 kB".into())
}

pub fn locks(bench: &Bench) -> Result<String> {
    let path = bench.folder.join("lock");
    let (first, second) = (files::create_private(&path)?, File::open(&path)?);
    ensure!(
        files::try_lock(&first) && !files::try_lock(&second),
        "locks do not hold, so two termigos could write one session; set TERMIGO_HOME to a folder under ~"
    );
    drop(first);
    ensure!(files::try_lock(&second), "a lock outlived its file");
    Ok("one holder at a time".into())
}

pub fn atomic_write(bench: &Bench) -> Result<String> {
    let path = bench.folder.join("atomic");
    files::write_private(&path, b"old").context("cannot write a file")?;
    let (mut reader, mut seen) = (File::open(&path)?, String::new());
    files::write_private(&path, b"new").context("cannot replace a file")?;
    reader.read_to_string(&mut seen)?;
    ensure!(seen == "old" && fs::read(&path)? == b"new", "a file was not replaced in one step");
    ensure!(
        fs::metadata(&path)?.mode() & 0o077 == 0,
        "files are not private, so keys would not be; set TERMIGO_HOME to a folder under ~"
    );
    Ok("atomic and private".into())
}

pub fn sqlite(bench: &Bench) -> Result<String> {
    let path = bench.folder.join("smoke.db");
    database::open(&path)?.execute_batch(
        "CREATE VIRTUAL TABLE said USING fts5(text); INSERT INTO said VALUES ('a tiny agent'), ('in one binary');
         BEGIN; DELETE FROM said; ROLLBACK;",
    )?;
    let found: String = database::open(&path)?.query_row("SELECT text FROM said('bin*')", [], |row| row.get(0))?;
    ensure!(found == "in one binary", "a search found {found:?}");
    Ok(format!("{}, with search", rusqlite::version()))
}

pub fn terminal() -> Result<String> {
    const KEYS: &[u8] = b"\x03\r\x1b[A";
    let mut master = pty::posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)
        .context("cannot open a pseudo-terminal; mount /dev/pts")?;
    pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).context("cannot unlock a pseudo-terminal")?;
    let mut slave =
        File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(pty::ptsname_r(&master)?)?;
    let normal = termios::tcgetattr(&slave)?;
    // The library that a session uses works on standard input.
    let own_input = dup(io::stdin())?;
    let on_slave = |slave: &File, change: fn() -> io::Result<()>| {
        let changed = dup2_stdin(slave).map_err(io::Error::from).and_then(|()| change());
        dup2_stdin(&own_input).map_err(io::Error::from).and(changed)
    };
    on_slave(&slave, enable_raw_mode).context("cannot make a terminal raw")?;
    master.write_all(KEYS)?;
    let mut typed = [0; 16];
    let is_ready = poll(&mut [PollFd::new(slave.as_fd(), PollFlags::POLLIN)], KEY_WAIT_MS)? == 1;
    let length = if is_ready { slave.read(&mut typed)? } else { 0 };
    ensure!(typed[..length] == *KEYS, "keys do not arrive as they are typed");
    on_slave(&slave, disable_raw_mode)?;
    ensure!(termios::tcgetattr(&slave)?.local_flags == normal.local_flags, "a terminal cannot be restored");
    Ok("raw keys, and back".into())
}

/// An update replaces that file.
pub fn own_file() -> Result<String> {
    let path = device::own_path()?;
    files::open_regular(&path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok("finds its own file".into())
}
