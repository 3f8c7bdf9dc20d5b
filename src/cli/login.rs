//! `termigo login` and `termigo logout`.

use anyhow::{Result, bail};

use super::{
    errand::Errand,
    subcommand::{Given, Subcommand},
};
use crate::{
    auth::vendors,
    front::{
        EXIT_DONE,
        terminal::{remark, say},
    },
    platform,
};

const VENDORS: &[(&str, &str)] = &[
    ("openrouter", "gets a key of your own"),
    ("chatgpt", "uses your plan"),
    ("xai", "needs an approved client id"),
    ("copilot", "needs an approved client id"),
];

pub const LOGIN: Subcommand =
    Subcommand { name: "login", about: "sign in to a provider", words: VENDORS, run: |given| Box::pin(login(given)) };

pub const LOGOUT: Subcommand = Subcommand {
    name: "logout",
    about: "forget a sign-in",
    words: &[("PROVIDER", "as for termigo login")],
    run: |given| Box::pin(async { logout(given).map(|()| EXIT_DONE) }),
};

async fn login(given: &Given) -> Result<u8> {
    let name = match given.operands().as_slice() {
        [] => return Ok(say(&LOGIN.help()).map(|()| EXIT_DONE)?),
        [name] => name.to_lowercase(),
        _ => bail!(given.misuse()),
    };
    Errand::run(super::site()?, true, async |errand| {
        vendors::sign_in(&name, &errand.site.home, &errand.models.settings, errand.person.as_ref()).await?;
        remark(&format!("\nSigned in. Use it with: termigo -m {name}"));
        let variable = errand.models.registry.provider(&name)?.key_variable.filter(|_| name == "openrouter");
        variable
            .filter(|name| platform::variable(name).is_some())
            .inspect(|name| remark(&format!("! {name} is set, and comes first")));
        Ok(EXIT_DONE)
    })
    .await
}

fn logout(given: &Given) -> Result<()> {
    let [name] = given.operands()[..] else { bail!(given.misuse()) };
    vendors::sign_out(&name.to_lowercase(), &platform::termigo_home()?)?;
    remark(&format!("Signed out on this device. To withdraw the access, see your {name} account."));
    Ok(())
}
