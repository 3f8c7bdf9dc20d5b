//! `termigo` and `termigo -p`: from flags to a running session, and tidying up after it.

use std::{
    io::{self, IsTerminal},
    os::fd::AsFd,
    path::Path,
    rc::Rc,
};

use anyhow::{Context, Result, bail, ensure};
use nix::poll::{PollFd, PollFlags, poll};

use super::{Usage, flags::Flags, local, trust};
use crate::{
    config::edit::Editor,
    front::{
        EXIT_DONE, EXIT_FAILED, Signals, headless, line, terminal,
        tui::{self, Device},
    },
    host::{self, Chosen, FirstRun, Models, Settled, Setup, THIS_DEVICE},
    platform::{self, files},
    process::Supervisor,
    protocol::Op,
    system::Services,
};

/// Four times the largest context window.
const MAX_PIPED_BYTES: u64 = 16 << 20;
const STDIN_HINT_MS: u16 = 3000;

pub async fn run(flags: Flags) -> Result<u8> {
    let supervisor = Rc::new(Supervisor::default());
    let services = Rc::new(Services::new(supervisor.clone(), &platform::termigo_home()?));
    let outcome = converse(flags, &supervisor, &services).await;
    services.finish().await;
    let mut stopped = supervisor.shut_down().await;
    stopped.retain(|command| !local::is_own_server(command));
    if !stopped.is_empty() {
        terminal::remark(&format!("! stopped what was still running: {}", stopped.join("; ")));
    }
    for (group, command) in supervisor.detached() {
        terminal::remark(&format!("! left running: {command} (stop it with: kill -- -{group})"));
    }
    outcome
}

async fn converse(mut flags: Flags, supervisor: &Rc<Supervisor>, services: &Rc<Services>) -> Result<u8> {
    // In `git diff | termigo review`, the lines of the diff must not be taken for answers and commands.
    flags.is_headless |= flags.prompt.is_some() && !io::stdin().is_terminal();
    let task = flags.is_headless.then(|| headless_prompt(flags.prompt.take())).transpose()?;
    let may_ask = !flags.is_headless && terminal::is_interactive();
    let mut site = super::site()?;
    trust::settle_settings(&mut site, flags.trust, may_ask)?;
    ensure!(
        may_ask || !site.project.has_lost_guards(),
        "this project's guard hooks would be off; read what has changed, then pass --trust"
    );
    let mut models = site.models()?;
    let resumed =
        flags.resume.as_ref().map(|resume| site.reopen(resume, models.registry.redactor.clone())).transpose()?;
    let kept = resumed.as_ref().and_then(|session| session.state.ledger.model.clone());
    let named = flags.model.clone().or(kept).or_else(|| models.preferred());
    if flags.local.is_none() {
        trust::settle_dotenv(&mut site, &mut models, named.as_deref(), flags.trust, may_ask)?;
    }
    let device = device(&site.home, &models, supervisor);
    let mut signals = Signals::default();
    let needs_model = flags.local.is_none() && named.is_none();
    let mut chosen = None;
    let first_run = may_ask.then(|| FirstRun { models: models.clone(), home: site.home.clone(), needs_model });
    if let Some(first_run) = first_run.filter(FirstRun::has_questions) {
        match ask(first_run, &device, &mut signals).await? {
            Ok(settled) => Settled { models, chosen } = settled,
            Err(code) => return Ok(code),
        }
    }
    let model = match (&flags.local, named, chosen) {
        (Some(wanted), ..) => local::start(wanted, &site.home, &mut models, supervisor).await?,
        (_, Some(name), _) if models.means_this_device(&name) => {
            local::start("", &site.home, &mut models, supervisor).await?
        }
        (_, Some(name), _) => models.named(&name).await?,
        (.., Some(Chosen::Model(model))) => *model,
        (.., Some(Chosen::ThisDevice)) => {
            let model = local::start("", &site.home, &mut models, supervisor).await?;
            let mut editor = Editor::open(&site.home)?;
            editor.set("model", THIS_DEVICE)?;
            editor.save().map(|()| model)?
        }
        _ => match models.found().await? {
            Some(model) => model,
            None => local::start_if_set_up(&site.home, &mut models, supervisor).await?,
        },
    };

    let mut settings = models.settings.clone();
    settings.approval = flags.approval.or(settings.approval);
    settings.sandbox = flags.sandbox.unwrap_or(settings.sandbox);
    settings.max_turns = flags.max_turns.or(settings.max_turns);
    settings.max_cost = flags.max_cost.or(settings.max_cost);
    settings.permissions.allow.append(&mut flags.permissions.allow);
    settings.permissions.deny.append(&mut flags.permissions.deny);
    let (session, extras) = host::open(Setup {
        site,
        settings,
        models,
        model,
        keeps_model: flags.model.is_some(),
        mode: flags.mode,
        effort: flags.effort,
        is_auto: flags.is_auto,
        resumed,
        is_attended: task.is_none(),
        supervisor: supervisor.clone(),
        services: services.clone(),
    })?;
    signals.catch()?;
    let outcome = match task {
        Some(task) => Ok(headless::run(session, task, flags.format, &mut signals).await),
        None if tui::is_possible() => tui::run(session, flags.prompt, &device, &mut signals).await,
        None => line::run(session, flags.prompt, &mut signals).await,
    };
    tokio::select! {
        remarks = extras.finish() => remarks.iter().for_each(|remark| terminal::remark(&format!("! {remark}"))),
        _ = signals.next() => {}
    }
    Ok(outcome?)
}

/// The inner `Err` is the exit code of a user who gave up.
async fn ask(first_run: FirstRun, device: &Device, signals: &mut Signals) -> Result<Result<Settled, u8>> {
    let (questions, settled) = first_run.start();
    signals.catch()?;
    let code = match tui::is_possible() {
        true => tui::run(questions, None, device, signals).await?,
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
        let bytes = files::read_limited(stdin, MAX_PIPED_BYTES)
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
