//! From flags and settings to the set-up of a session, for a terminal and for a front end that opens many.

use std::{
    cell::RefCell,
    convert::Infallible,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::Result;
use tokio::sync::OnceCell;

use super::{
    flags::Flags,
    local, remote,
    trust::{self, Consent},
};
use crate::{
    config::{Rule, Settings},
    front::{Signals, exit_code_for, terminal},
    host::{Models, Sessions, Setup, Site},
    process::Supervisor,
    protocol::Lenient,
    provider::Model,
    remote::Address,
};

pub struct Launch {
    pub flags: Rc<Flags>,
    pub supervisor: Rc<Supervisor>,
    /// One llama.cpp serves every session.
    local: OnceCell<Model>,
    /// What every session hides beside its keys.
    secrets: RefCell<Vec<String>>,
}

impl Launch {
    /// Ends all that the work has started.
    pub async fn run(flags: Rc<Flags>, work: impl AsyncFnOnce(&Rc<Self>) -> Result<u8>) -> Result<u8> {
        let launch =
            Rc::new(Self { flags, supervisor: Rc::default(), local: OnceCell::new(), secrets: RefCell::default() });
        let outcome = work(&launch).await;
        let mut stopped = launch.supervisor.shut_down().await;
        stopped.retain(|command| !local::is_own_server(command));
        if !stopped.is_empty() {
            terminal::remark(&format!("! stopped what was still running: {}", stopped.join("; ")));
        }
        for (group, command) in launch.supervisor.detached() {
            terminal::remark(&format!("! left running: {command} (stop it with: kill -- -{group})"));
        }
        outcome
    }

    pub fn hide(&self, secret: &str) {
        self.secrets.borrow_mut().push(secret.into());
    }

    /// The name of the model to use, if anything names one. `kept` is a resumed session's.
    pub fn settle_name(
        &self,
        site: &mut Site,
        models: &mut Models,
        kept: Option<String>,
        consent: Consent,
    ) -> Result<Option<String>> {
        let named = self.flags.model.clone().or(kept).or_else(|| models.preferred());
        if self.flags.local.is_none() && site.abroad.is_none() {
            trust::settle_dotenv(site, models, named.as_deref(), consent)?;
        }
        Ok(named)
    }

    pub async fn local(&self, home: &Path, models: &mut Models) -> Result<Model> {
        let wanted = self.flags.local.as_deref().unwrap_or_default();
        self.local.get_or_try_init(|| Box::pin(local::start(wanted, home, models, &self.supervisor))).await.cloned()
    }

    pub async fn model(&self, named: Option<String>, home: &Path, models: &mut Models) -> Result<Model> {
        match named {
            _ if self.flags.local.is_some() => self.local(home, models).await,
            Some(name) if models.means_this_device(&name) => self.local(home, models).await,
            Some(name) => models.named(&name).await,
            None => match models.found().await? {
                Some(model) => Ok(model),
                None => self
                    .local
                    .get_or_try_init(|| Box::pin(local::start_if_set_up(home, models, &self.supervisor)))
                    .await
                    .cloned(),
            },
        }
    }

    pub fn lay_flags_over(&self, settings: &mut Settings) {
        let flags = &self.flags;
        settings.approval = flags.approval.or(settings.approval);
        settings.sandbox = flags.sandbox.unwrap_or(settings.sandbox);
        settings.max_turns = flags.max_turns.or(settings.max_turns);
        settings.max_cost = flags.max_cost.or(settings.max_cost);
        settings.permissions.allow.extend_from_slice(&flags.permissions.allow);
        settings.permissions.deny.extend_from_slice(&flags.permissions.deny);
    }

    pub fn setup(&self, site: Site, models: Models, model: Model) -> Setup {
        let (flags, mut setup) = (&self.flags, Setup::new(site, models, model, self.supervisor.clone()));
        let settings = &mut setup.settings;
        // A host's settings can only make them stricter.
        let far = |key: &str| setup.site.abroad.as_ref().map_or("", |abroad| abroad.reply[key].text());
        if let Ok(approval) = far("approval").parse() {
            settings.approval = Some(settings.approval.unwrap_or_default().min(approval));
        }
        for (rules, kind) in [(&mut settings.permissions.ask, "ask"), (&mut settings.permissions.deny, "deny")] {
            let theirs = setup.site.abroad.iter().flat_map(|abroad| abroad.reply[kind].items());
            rules.extend(
                theirs
                    .filter_map(|rule| rule.text().parse().ok())
                    .filter(|rule| matches!(rule, Rule::Tool(_) | Rule::Host(_))),
            );
        }
        self.lay_flags_over(settings);
        settings.sandbox = settings.sandbox.max(far("sandbox").parse().unwrap_or_default());
        Setup { mode: flags.mode, effort: flags.effort, is_auto: flags.is_auto, flags: flags.spelled.clone(), ..setup }
    }

    /// Settles trust too.
    pub async fn site(&self, workspace: &Path, consent: Consent<'_>, is_attended: bool) -> Result<Site> {
        if let Some(address) = self.flags.ssh.clone().or_else(|| Address::of(workspace)) {
            return Box::pin(remote::connect(address, self, consent, is_attended)).await;
        }
        let mut site = Site::open(workspace)?;
        trust::settle_for_sessions(&mut site, consent).map(|()| site)
    }

    /// Nobody is asked, and the settings are read anew.
    async fn unasked(self: Rc<Self>, workspace: PathBuf, kept: Option<String>) -> Result<Setup> {
        let notices = RefCell::new(Vec::new());
        let consent = Consent { warn: &|notice| notices.borrow_mut().push(notice), ..Consent::new(false, false) };
        let mut site = self.site(&workspace, consent, true).await?;
        let mut models = site.models()?;
        models.registry.redactor.learn(self.secrets.borrow().iter().cloned());
        // A session's own choice was made later than the flag's.
        let named = self.settle_name(&mut site, &mut models, kept.clone(), consent)?;
        let model = self.model(kept.or(named), &site.home, &mut models).await?;
        Ok(Setup { is_attended: true, notices: notices.take(), ..self.setup(site, models, model) })
    }

    /// Settles trust in this folder, and what can fail before a client comes.
    pub async fn prepare(self: &Rc<Self>, may_ask: bool) -> Result<(Site, Models)> {
        let (mut site, consent) = (super::site()?, Consent::new(self.flags.trust, may_ask));
        trust::settle_for_sessions(&mut site, consent)?;
        let mut models = site.models()?;
        let named = self.settle_name(&mut site, &mut models, None, consent)?;
        let is_local = self.flags.local.is_some() || named.as_ref().is_some_and(|name| models.means_this_device(name));
        if is_local && may_ask {
            self.local(&site.home, &mut models).await?;
        } else if let Some(name) = named.filter(|_| !is_local) {
            let (provider, _) = models.split(&name)?;
            (!provider.is_usable()).then(|| trust::warn(provider.key_problem()));
        }
        Ok((site, models))
    }

    /// Runs a front end over all sessions, until it ends or a signal comes.
    pub async fn serve(
        self: &Rc<Self>,
        (site, models): (Site, Models),
        front: impl AsyncFnOnce(Rc<Sessions>) -> Result<u8>,
    ) -> Result<u8> {
        let (launch, mut signals) = (self.clone(), Signals::default());
        let launcher = Box::new(move |workspace, kept| Box::pin(launch.clone().unasked(workspace, kept)) as _);
        let sessions = Sessions::new(site.home, site.workspace, models.registry.redactor.clone(), launcher);
        drop(models);
        signals.catch()?;
        let outcome = tokio::select! {
            outcome = Box::pin(front(sessions.clone())) => outcome,
            signal = signals.next() => Ok(exit_code_for(signal)),
        };
        tokio::select! {
            () = sessions.close() => {}
            _ = signals.next() => {}
        }
        outcome
    }
}

/// For a part that the others can do without.
pub async fn or_warn<T>(what: &str, work: impl Future<Output = Result<T>>) -> Infallible {
    if let Err(error) = work.await {
        trust::warn(format!("{what} has stopped: {error:#}"));
    }
    std::future::pending().await
}
