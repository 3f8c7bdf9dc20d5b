//! `termigo serve` and `termigo acp`.

use std::{
    convert::Infallible,
    io::{self, IsTerminal},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    rc::Rc,
};

use anyhow::{Context, Result, ensure};
use nix::{ifaddrs::getifaddrs, sys::utsname::uname};
use tokio::net::TcpListener;

use super::{
    Usage,
    launch::{Launch, or_warn},
    subcommand::{Given, SESSION_FLAGS, Subcommand},
    telegram, trust,
};
use crate::{
    auth,
    config::SERVER_TOKEN_VARIABLE,
    front::{
        EXIT_DONE, acp, qr,
        server::{self, Guard},
        telegram::Bot,
        terminal::{self, say},
    },
    host::{Sessions, schedule},
    platform::{self, device},
};

const USUAL_PORT: u16 = 4096;
/// 144 bits, and a link whose QR code fits a phone.
const TOKEN_LETTERS: usize = 24;

pub const HOST: (&str, &str) = ("--host ADDRESS", "127.0.0.1 by default");
pub const PORT: (&str, &str) = ("--port N", "4096 by default");
pub const ALLOW_HOST: (&str, &str) = ("--allow-host NAME", "a name it is reached by");
pub const WITH_BOT: (&str, &str) = ("--telegram", "run the bot too");

pub const SERVE: Subcommand = Subcommand {
    name: "serve",
    about: "web view and HTTP API",
    words: &[HOST, PORT, ALLOW_HOST, WITH_BOT, SESSION_FLAGS],
    run: |given| Box::pin(Launch::run(given.flags.clone(), async |launch| serve(given, launch).await)),
};

pub const ACP: Subcommand = Subcommand {
    name: "acp",
    about: "for an editor, on stdio",
    words: &[SESSION_FLAGS],
    run: |given| {
        Box::pin(Launch::run(given.flags.clone(), async |launch| {
            given.expect_no_operands()?;
            let front = async |sessions| {
                acp::serve(sessions, tokio::io::stdin(), tokio::io::stdout()).await.map(|()| EXIT_DONE)
            };
            launch.serve(launch.prepare(false).await?, front).await
        }))
    },
};

pub fn address(given: &Given) -> Result<SocketAddr, Usage> {
    let port = given.value("port").map_or(Ok(USUAL_PORT), str::parse);
    let host = match given.value("host").filter(|host| !host.eq_ignore_ascii_case("localhost")) {
        Some(host) => host.trim_matches(['[', ']']).parse(),
        None => Ok(Ipv4Addr::LOCALHOST.into()),
    };
    Ok(SocketAddr::new(
        host.map_err(|_| Usage("--host takes an IP address, such as 0.0.0.0 for every network".into()))?,
        port.map_err(|_| Usage("--port takes a number up to 65535".into()))?,
    ))
}

/// The variable's, or a new one.
pub fn token() -> Result<String> {
    let made = || auth::secret().map(|secret| secret[..TOKEN_LETTERS].to_owned());
    let token = platform::variable(SERVER_TOKEN_VARIABLE).map_or_else(made, Ok)?;
    ensure!(
        token.bytes().all(|letter| letter.is_ascii_graphic()),
        "{SERVER_TOKEN_VARIABLE} must be ASCII, with no spaces"
    );
    Ok(token)
}

/// For an address that stands for all, one that another device can use.
fn reachable(address: SocketAddr) -> SocketAddr {
    let all = address.ip().is_unspecified().then(getifaddrs).into_iter().flatten().flatten();
    let own = all
        .filter_map(|it| Some(it.address?.as_sockaddr_in()?.ip()))
        .min_by_key(|ip| (ip.is_loopback(), !ip.is_private()));
    SocketAddr::new(own.map_or(address.ip(), IpAddr::from), address.port())
}

pub fn link(address: SocketAddr, token: &str) -> String {
    format!(
        "http://{}/#{}",
        reachable(address),
        form_urlencoded::Serializer::new(String::new()).append_pair("token", token).finish()
    )
}

fn introduce(address: SocketAddr, token: &str) -> Result<()> {
    let port = address.port();
    if !address.ip().is_loopback() {
        trust::warn(
            "this is plain HTTP: whoever can listen on the network can take the token, and run commands as you".into(),
        );
    } else if device::is_remote_login() {
        say(&format!("From your phone, open a tunnel first:\nssh -NL {port}:{address} USER@HOST"))?;
    }
    // A log is no place for a token that its owner has already.
    match io::stdout().is_terminal() || platform::variable(SERVER_TOKEN_VARIABLE).is_none() {
        true => Ok(qr::print(&link(address, token))?),
        false => Ok(say(&format!("http://{}/", reachable(address)))?),
    }
}

/// Never ends.
pub async fn run_schedule(sessions: &Rc<Sessions>, bot: Option<&Bot>) -> Infallible {
    let announce = |news: Result<_>| {
        bot.iter().for_each(|bot| bot.announce(&news));
        news.err().into_iter().for_each(|error| trust::warn(format!("{error:#}")));
    };
    or_warn("the schedule", schedule::run(sessions.clone(), &announce)).await
}

async fn serve(given: &Given, launch: &Rc<Launch>) -> Result<u8> {
    given.expect_no_operands()?;
    let (address, token) = (address(given)?, token()?);
    let (site, models) = launch.prepare(terminal::is_interactive()).await?;
    launch.hide(&token);
    let account = given.has("telegram").then(|| telegram::account(&site.home, &models)).transpose()?;
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen at {address}; choose another --port or --host"))?;
    let (is_loopback, mut names) =
        (address.ip().is_loopback(), Vec::from_iter(given.values("allow-host").map(str::to_owned)));
    if let Some(name) = uname().ok().filter(|_| !is_loopback).map(|system| system.nodename().display().to_string()) {
        names.extend([format!("{name}.local"), name]);
    }
    let front = async |sessions: Rc<Sessions>| {
        let bot = account.map(|account| Bot::new(account, sessions.clone())).transpose()?;
        introduce(listener.local_addr()?, &token)?;
        let chat = async { if let Some(bot) = &bot { bot.run().await.map(drop) } else { Ok(()) } };
        tokio::select! {
            never = server::run(listener, sessions.clone(), Guard { token, names, is_loopback }) => match never {},
            never = run_schedule(&sessions, bot.as_ref()) => match never {},
            never = or_warn("the bot", chat) => match never {},
        }
    };
    launch.serve((site, models), front).await
}
