//! `--ssh`: the first connection to a host, with the questions that it may raise.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{launch::Launch, trust::Consent, update};
use crate::{
    config::{self, Settings},
    hooks::{Hooks, Moment},
    host::{Abroad, Site},
    platform::{self, device},
    protocol::Lenient,
    remote::{Address, LOGIN_WAIT, Login, Remote, Ssh},
    workspace::Workspace,
};

pub async fn connect(address: Address, launch: &Launch, consent: Consent<'_>, is_attended: bool) -> Result<Site> {
    let site = Site::abroad(&address, None)?;
    let (models, home, supervisor) = (site.models()?, &site.home, launch.supervisor.clone());
    let (mut settings, hidden_variables) = (models.settings.clone(), models.registry.key_variables());
    launch.lay_flags_over(&mut settings);
    let here = Workspace::new(home.clone(), home.clone(), supervisor.clone(), Vec::new());
    let (hooks, _) = Hooks::new(&config::extensions::load(home, &site.project)?, &here)?;

    let (host, ssh) = (address.host(), Ssh { address: address.clone(), supervisor, hidden_variables });
    // A script in a terminal can answer ssh too.
    let has_terminal = consent.may_ask || (!is_attended && crate::front::terminal::has_keyboard());
    let mut login = ssh.log_in(has_terminal)?;
    let patience = if has_terminal { std::time::Duration::MAX } else { LOGIN_WAIT };
    if !login.start_termigo(patience).await? {
        install(&mut login, host, home, &settings, launch.flags.may_install, consent).await?;
    }

    let ((remote, line), rules) = (Remote::new(ssh, login), &settings.permissions);
    let mut hello = json!({
        "near": fastrand::u64(..), "folder": address.folder, "is_attended": is_attended,
        "trust": consent.is_trusted, "may_ask": consent.may_ask, "sandbox": settings.sandbox,
        "allow": rules.allow, "ask": rules.ask, "deny": rules.deny,
        "guards": hooks.lend(|moment| moment == Moment::PreToolUse),
    });
    let (never, mut has_declined) = (CancellationToken::new(), false);
    let greet = async |hello| line.ask("hello", hello, &never).await.with_context(|| format!("on {host}"));
    let mut reply = greet(hello.clone()).await?;
    if let Some(question) = reply["question"].filled().filter(|_| consent.may_ask) {
        has_declined = !(consent.confirm)(&format!("On {host}:\n{question}"));
        hello["agreed"] = if has_declined { "" } else { question }.into();
        reply = greet(hello.clone()).await?;
    }
    let folder = reply["folder"].filled().filter(|folder| folder.starts_with('/') && !folder.starts_with("//"));
    let address = Address { folder: folder.context("the host names no folder")?.into(), ..address.clone() };
    // Later connections ask nothing, and trust nothing new.
    (hello["folder"], hello["trust"]) = (address.folder.clone().into(), false.into());
    (hello["agreed"], hello["may_ask"]) = ("".into(), has_declined.into());
    // What restricted the session holds on, even if the file that it came from loses its trust.
    ["deny", "ask", "sandbox", "notices"].into_iter().for_each(|key| hello[key] = reply[key].clone());
    remote.hello.replace(hello);
    Site::abroad(&address, Some(Abroad { remote, reply }))
}

async fn install(
    login: &mut Login,
    host: &str,
    home: &Path,
    settings: &Settings,
    is_agreed: bool,
    consent: Consent<'_>,
) -> Result<()> {
    let (target, version) = (login.target().await?, env!("CARGO_PKG_VERSION"));
    ensure!(target.chars().all(|it| it.is_ascii_alphanumeric() || it == '-'), "{host} does not say what it is");
    let question =
        format!("{host} has no termigo {version}.\nInstall the {target} build there,\nin ~/.termigo/remote?");
    if !(is_agreed || (consent.may_ask && (consent.confirm)(&question))) {
        bail!("{host} has no termigo {version}; --ssh-install puts it in ~/.termigo/remote there");
    }
    // `cargo install` links to a C library that the host may lack.
    let is_portable = cfg!(any(target_env = "musl", target_os = "android"));
    let binary = match target == device::target_name() && (is_portable || !update::has_releases()) {
        true => fs::read(platform::device::own_path()?).context("cannot read termigo's own file")?,
        false => update::binary_for(&target, settings, home)
            .await
            .with_context(|| format!("cannot get termigo {version} for {target}, so install it on {host} yourself"))?,
    };
    crate::front::terminal::remark(&format!("Sending {:.1} MB to {host}.", binary.len() as f64 / 1e6));
    login.install(&binary).await
}
