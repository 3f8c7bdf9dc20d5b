//! `termigo plugin`.

use anyhow::Result;

use super::{
    errand::Errand,
    subcommand::{Given, Subcommand},
};
use crate::{front::EXIT_DONE, plugins::Manager, protocol::Report};

pub const PLUGIN: Subcommand = Subcommand {
    name: "plugin",
    about: "install and manage them",
    words: &[
        ("list", "those installed"),
        ("search WORDS", "in your registries"),
        ("install SOURCE", "a name, folder, archive,\ngit URL or OWNER/REPO"),
        ("show NAME", "what it can run"),
        ("update [NAME]", "one, or all"),
        ("disable NAME", "keep it, unused"),
        ("enable NAME", "use it again"),
        ("remove NAME", "delete it"),
        ("registry ACTION", "list, add SOURCE, update\nor remove NAME"),
        ("--sha256 HEX", "pin what is installed"),
        ("--path FOLDER", "within the source"),
        ("--yes", "agree unasked"),
    ],
    run: |given| Box::pin(run(given)),
};

pub async fn run(given: &Given) -> Result<u8> {
    manage(given, async |manager| Ok(manager.run(&given.operands()).await?.ok_or_else(|| given.misuse())?)).await
}

pub async fn manage(given: &Given, work: impl AsyncFnOnce(Manager) -> Result<Report>) -> Result<u8> {
    Errand::run(super::site()?, false, async |errand| {
        let (workspace, settings, person) = (&errand.workspace(), &errand.models.settings, errand.person.as_ref());
        let (agrees, sha256, path) = (given.has("yes"), given.value("sha256"), given.value("path"));
        errand.print(work(Manager { workspace, settings, person, agrees, sha256, path }).await?).map(|()| EXIT_DONE)
    })
    .await
}
