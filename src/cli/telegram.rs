//! `termigo telegram`.

use std::{path::Path, rc::Rc};

use anyhow::{Context, Result, bail, ensure};

use super::{
    launch::Launch,
    serve,
    subcommand::{Given, SESSION_FLAGS, Subcommand},
};
use crate::{
    config::{BOT_TOKEN_VARIABLE, Keys},
    front::{
        EXIT_DONE,
        telegram::{self, Account, Bot, Ledger},
        terminal::{self, say},
    },
    host::Models,
    net, platform,
};

const ADDRESS: &str = "https://api.telegram.org";
/// For a Bot API server of the user's own.
pub const ADDRESS_VARIABLE: &str = "TELEGRAM_API_URL";
/// Among the stored keys.
const KEY_NAME: &str = "telegram";

pub const TELEGRAM: Subcommand = Subcommand {
    name: "telegram",
    about: "work from a chat",
    words: &[
        ("run", "the default"),
        ("pair", "a code for another chat"),
        ("chats", "those that are paired"),
        ("unpair CHAT", "stop hearing it"),
        ("token", "store the bot's token"),
        SESSION_FLAGS,
    ],
    run: |given| Box::pin(Launch::run(given.flags.clone(), async |launch| run(given, launch).await)),
};

/// It goes into a URL's path.
fn checked(token: &str) -> Result<&str> {
    let is_secret = |text: &str| text.bytes().all(|letter| letter.is_ascii_alphanumeric() || b"-_".contains(&letter));
    let is_token =
        token.split_once(':').is_some_and(|(id, secret)| id.bytes().all(|it| it.is_ascii_digit()) && is_secret(secret));
    ensure!(is_token, "that is no bot token; one from @BotFather looks like 123456:ABC-def");
    Ok(token)
}

fn ask_for_token(home: &Path) -> Result<String> {
    let typed = terminal::read_secret("The bot's token, from @BotFather: ").context("no token was given")?;
    let token = checked(Keys::clean(&typed)?)?;
    Keys::store(home, KEY_NAME, Some(token)).map(|()| token.into())
}

pub fn account(home: &Path, models: &Models) -> Result<Rc<Account>> {
    let token = match platform::variable(BOT_TOKEN_VARIABLE).or(Keys::load(home)?.get(KEY_NAME).map(str::to_owned)) {
        Some(token) => checked(&token)?.to_owned(),
        None if terminal::is_interactive() => ask_for_token(home)?,
        None => bail!(
            "there is no bot yet; make one with @BotFather, then run `termigo telegram token`, or set {BOT_TOKEN_VARIABLE}"
        ),
    };
    let address = platform::variable(ADDRESS_VARIABLE).unwrap_or(ADDRESS.into()).trim_end_matches('/').to_owned();
    ensure!(
        address.starts_with("https://") || net::is_loopback(&address),
        "{ADDRESS_VARIABLE} needs https, unless it is on this machine"
    );
    Ok(Rc::new(Account { address, token, settings: models.settings.clone() }))
}

async fn run(given: &Given, launch: &Rc<Launch>) -> Result<u8> {
    let site = super::site()?;
    let paired =
        || account(&site.home, &site.models()?).map(|account| (Ledger::new(&site.home, &account.token), account));
    match given.operands().as_slice() {
        [] | ["run"] => {
            let (site, models) = launch.prepare(terminal::is_interactive()).await?;
            let account = account(&site.home, &models)?;
            let front = async |sessions| {
                let bot = Bot::new(account, Rc::clone(&sessions))?;
                tokio::select! {
                    stopped = bot.run() => match stopped? {},
                    never = serve::run_schedule(&sessions, Some(&bot)) => match never {},
                }
            };
            return launch.serve((site, models), front).await;
        }
        ["pair"] => {
            let (ledger, account) = paired()?;
            telegram::invite(&account, &ledger).await?;
        }
        ["chats"] => {
            let (ledger, _) = paired()?;
            ledger.chats().is_empty().then(|| terminal::remark("No chat is paired."));
            ledger
                .chats()
                .into_iter()
                .try_for_each(|chat| anyhow::Ok(say(&format!("{chat}  {}", ledger.read(chat)?.name))?))?;
        }
        ["unpair", chat] => paired()?.0.unpair(chat.parse().map_err(|_| given.misuse())?)?,
        ["token"] => ask_for_token(&site.home).map(|_| terminal::remark("Stored."))?,
        _ => bail!(given.misuse()),
    }
    Ok(EXIT_DONE)
}
