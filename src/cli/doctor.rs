//! `termigo doctor`.

use std::rc::Rc;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{
    findings,
    subcommand::{Given, Subcommand},
    trust,
};
use crate::{
    host::{Models, doctor},
    platform::{self},
    process::Supervisor,
    protocol::Finding,
    provider::Model,
    system::Services,
};

pub const DOCTOR: Subcommand = Subcommand {
    name: "doctor",
    about: "check your set-up",
    words: &[("--model NAME", "check that model instead"), ("--json", "print one object")],
    run: |given| Box::pin(run(given)),
};

async fn run(given: &Given) -> Result<u8> {
    given.expect_no_operands()?;
    let (home, workspace) = (platform::termigo_home()?, super::current_folder()?);
    let supervisor = Rc::new(Supervisor::default());
    let services = Services::new(supervisor.clone(), &home);
    let mut found = doctor::examine_site(&home, &workspace, &services).await;
    supervisor.shut_down().await;
    // Settings that do not load have been reported.
    if let Ok((models, named)) = configured(given.value("model")) {
        match model_to_check(&models, named.as_deref()).await {
            Ok(Some(model)) => found.extend(doctor::examine_model(&models, &model).await),
            Ok(None) => found.push(Finding::of("model", super::local::state(&home))),
            Err(problem) => found.push(Finding::of("model", Err(problem))),
        }
    }
    match given.has("json") {
        true => findings::print_json(&found, Value::Null)?,
        false => found.iter().try_for_each(findings::print)?,
    }
    Ok(findings::exit_code(&found))
}

/// The models as a session would have them, and the name of the one that it would use. Nothing is asked.
pub fn configured(named: Option<&str>) -> Result<(Models, Option<String>)> {
    let mut site = super::site()?;
    let mut models = site.models()?;
    let named = named.map(str::to_owned).or_else(|| models.preferred());
    trust::settle_dotenv(&mut site, &mut models, named.as_deref(), trust::Consent::new(false, false))?;
    Ok((models, named))
}

/// `None` for one that termigo runs itself.
pub async fn model_to_check(models: &Models, named: Option<&str>) -> Result<Option<Model>> {
    match named {
        Some(name) if models.means_this_device(name) => Ok(None),
        Some(name) => models.named(name).await.map(Some),
        None => {
            let found = models.found().await?;
            let is_set_up = found.is_some() || super::local::state(&platform::termigo_home()?).is_ok();
            ensure!(is_set_up, "no model is set up; start termigo, which asks for one");
            Ok(found)
        }
    }
}
