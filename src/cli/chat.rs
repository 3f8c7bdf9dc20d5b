//! `termigo` and `termigo -p`: from flags to a running session, and tidying up after it.

use std::{
    io::{self, IsTerminal},
    os::fd::AsFd,
    path::Path,
    rc::Rc,
};

use anyhow::{Context, Result, bail};
use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::signal::Signal,
};

use super::{
    Usage,
    flags::Flags,
    launch::Launch,
    trust::{self, Consent},
};
use crate::{
    config::edit::Editor,
    front::{
        EXIT_DONE, EXIT_FAILED, Signals, headless, line, terminal,
        tui::{self, Device, Hold},
    },
    host::{self, Chosen, FirstRun, Handle, Link, Live, Models, Settled, Setup, Site, THIS_DEVICE},
    platform::{self, files},
    process::{Supervisor, stand_in},
    protocol::Op,
    remote::Address,
    store::{self, Session},
};

const STDIN_HINT_MS: u16 = 3000;

pub async fn run(mut flags: Flags) -> Result<u8> {
    // In `git diff | termigo review`, the lines of the diff must not be taken for answers and commands.
    flags.is_headless |= flags.prompt.is_some() && !io::stdin().is_terminal();
    let task = flags.is_headless.then(|| headless_prompt(flags.prompt.take())).transpose()?;
    Launch::run(Rc::new(flags), async |launch| converse(launch, task).await).await
}

/// The session to resume, if it runs in another termigo. With flags that would set it up anew, it is not joined.
async fn running_elsewhere(home: &Path, log: &Path, flags: &Flags) -> Result<Option<Link>> {
    let may_join = flags.is_conversation() && flags.spelled.is_empty() && tui::is_possible();
    if may_join { Ok(Link::dial(home, &store::id_of(log)).await?) } else { Ok(None) }
}

/// As a guest of another termigo.
pub async fn join(link: Link, site: &Site, launch: &Launch) -> Result<u8> {
    let (device, mut signals) = (device(&site.home, &site.models()?, &launch.supervisor), Signals::default());
    signals.catch()?;
    Ok(tui::run(link.join().await?, launch.flags.prompt.clone(), Hold::Guest, &device, &mut signals).await?.code)
}

async fn converse(launch: &Launch, task: Option<Op>) -> Result<u8> {
    let (flags, home, mut workspace) = (&launch.flags, platform::termigo_home()?, super::current_folder()?);
    let may_ask = !flags.is_headless && terminal::is_interactive();
    let (consent, mut site, mut resumed) = (Consent::new(flags.trust, may_ask), None, None);
    if flags.ssh.is_some() {
        // Only the host knows its folder's whole name.
        workspace.clone_from(&site.insert(launch.site(&workspace, consent, task.is_none()).await?).workspace);
    }
    if let Some(resume) = &flags.resume {
        let log = resume.log(&home, &workspace)?;
        if let Some(link) = running_elsewhere(&home, &log, flags).await? {
            drop(site);
            return Box::pin(join(link, &super::site()?, launch)).await;
        }
        let there = Path::new(resumed.insert(Session::open(&log, &workspace, Default::default())?).workspace());
        workspace = Address::of(there).map_or(workspace, |address| address.workspace());
    }
    let mut site = match site {
        Some(site) => site,
        None => launch.site(&workspace, consent, task.is_none()).await?,
    };
    let mut models = site.models()?;
    let resumed = resumed.map(|session| session.redacted_by(models.registry.redactor.clone()));
    let kept = resumed.as_ref().and_then(|session| session.state.ledger.model.clone());
    let named = launch.settle_name(&mut site, &mut models, kept, consent)?;
    let device = device(&site.home, &models, &launch.supervisor);
    let (mut signals, mut chosen) = (Signals::default(), None);
    let first_run = may_ask.then(|| FirstRun {
        models: models.clone(),
        home: site.home.clone(),
        needs_model: flags.local.is_none() && named.is_none(),
        can_detach: tui::is_possible(),
    });
    if let Some(first_run) = first_run.filter(FirstRun::has_questions) {
        match ask(first_run, &device, &mut signals).await? {
            Ok(settled) => Settled { models, chosen } = settled,
            Err(code) => return Ok(code),
        }
    }
    let model = match chosen {
        Some(Chosen::Model(model)) => *model,
        Some(Chosen::ThisDevice) => {
            let model = launch.local(&site.home, &mut models).await?;
            Editor::save_one(&site.home, "model", THIS_DEVICE).map(|()| model)?
        }
        None => launch.model(named, &site.home, &mut models).await?,
    };

    let hold = if models.settings.detach_on_hangup == Some(true) { Hold::Loose } else { Hold::Tight };
    let setup = launch.setup(site, models, model);
    let (session, live) =
        host::open(Setup { keeps_model: flags.model.is_some(), resumed, is_attended: task.is_none(), ..setup })?;
    signals.catch()?;
    let outcome = match task {
        Some(task) => Ok(headless::run(session, task, flags.format, &mut signals).await),
        None if tui::is_possible() => host_terminal(session, &live, flags, hold, &device, &mut signals).await,
        None => line::run(session, flags.prompt.clone(), &mut signals).await,
    };
    tokio::select! {
        remarks = live.close() => remarks.into_iter().for_each(trust::warn),
        _ = signals.next() => {}
    }
    Ok(outcome?)
}

/// If the terminal detaches, this lasts until the session has nothing left to do.
async fn host_terminal(
    session: Handle,
    live: &Live,
    flags: &Flags,
    hold: Hold,
    device: &Device,
    signals: &mut Signals,
) -> io::Result<u8> {
    live.share().await;
    let parting = tui::run(session, flags.prompt.clone(), hold, device, signals).await?;
    if parting.is_detached {
        stand_in::leave_terminal();
        live.note_detached();
        tokio::select! {
            () = live.until_idle() => {}
            () = async { while signals.next().await == Signal::SIGHUP {} } => {}
        }
    }
    Ok(parting.code)
}

/// The inner `Err` is the exit code of a user who gave up.
async fn ask(first_run: FirstRun, device: &Device, signals: &mut Signals) -> Result<Result<Settled, u8>> {
    let (questions, settled) = first_run.start();
    signals.catch()?;
    let code = match tui::is_possible() {
        true => tui::run(questions, None, Hold::Tight, device, signals).await?.code,
        false => line::answer_questions(questions, signals).await?,
    };
    // What may follow, such as a download, must stop at Ctrl+C.
    signals.release()?;
    Ok(settled.await?.filter(|_| code == EXIT_DONE).ok_or_else(|| {
        terminal::remark("The set-up is not finished. Start termigo again to go on with it.");
        code.max(EXIT_FAILED)
    }))
}

fn device(home: &Path, models: &Models, supervisor: &Rc<Supervisor>) -> Device {
    let (redactor, supervisor) = (models.registry.redactor.clone(), supervisor.clone());
    Device {
        home: home.to_owned(),
        redact: Rc::new(move |text| redactor.redact(text)),
        run: Box::new(move |command| Box::pin(supervisor.clone().run_in_foreground(command))),
    }
}

fn headless_prompt(prompt: Option<String>) -> Result<Op> {
    let stdin = io::stdin();
    let mut piped = None;
    if !stdin.is_terminal() {
        // Under ssh or a scheduler the input may be a pipe that nobody ever closes.
        if poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], STDIN_HINT_MS) == Ok(0) {
            terminal::remark("! waiting for piped input; if there is none, add </dev/null");
        }
        let bytes = files::read_limited(stdin, terminal::MAX_INPUT_BYTES)
            .context("cannot take the piped input; save it to a file and name that in the prompt")?;
        piped = Some(files::decode(&bytes)).filter(|text| !text.trim().is_empty());
    }
    match (prompt, piped) {
        (Some(text), piped) => Ok(Op::Prompt { text, piped }),
        // It is the task, but may come from anywhere, so its `@path` mentions attach nothing.
        (None, piped @ Some(_)) => Ok(Op::Prompt { text: String::new(), piped }),
        (None, None) => bail!(Usage("-p needs a task, such as: termigo -p \"fix the failing test\"".into())),
    }
}
