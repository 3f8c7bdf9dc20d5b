//! `/voice`, `/paste`, `/open`, `/forward` and `/doctor`.

use anyhow::{Context, Result, bail, ensure};
use ureq::http::Uri;

use crate::{
    host::{Host, doctor},
    net,
    platform::device,
    protocol::{Choice, Event, Finding, Message, Question, Report},
};

const MAX_OFFERED_LINKS: usize = 30;

/// The words go into the draft, since Android may have misheard.
pub(super) async fn voice(host: &Host) -> Result<Report> {
    ensure!(host.user.is_present, "/voice needs a conversation; in a script, use termux-speech-to-text");
    let prompt = || host.user.show(Event::Report { report: Report::Text("Speak now.".into()) });
    host.user.show(Event::Returned { text: host.opener.services.listen(prompt).await? });
    Ok(Report::Nothing)
}

pub(super) async fn paste(host: &Host) -> Result<Report> {
    ensure!(host.user.is_present, "/paste needs a conversation; in a script, pipe termux-clipboard-get");
    let text = host.opener.services.paste().await?;
    ensure!(
        !text.trim().is_empty(),
        "the clipboard is empty, or Android hides it from Termux:API; paste by a long press"
    );
    host.user.show(Event::Returned { text });
    Ok(Report::Nothing)
}

/// The running jobs' servers, then the addresses in the conversation, the latest first.
pub(super) fn links(host: &Host) -> Vec<Choice> {
    let agent = host.agent();
    let jobs = agent.workspace.shell.background();
    let served = jobs.iter().rev().filter(|background| background.job.is_running()).flat_map(|background| {
        net::links(&background.job.first_output())
            .into_iter()
            .map(|url| Choice::new(url, format!("job {}", background.id)))
    });
    let session = agent.session.borrow();
    let said = session.state.messages.iter().rev().flat_map(|message| match message {
        Message::Assistant(reply) => net::links(&reply.text()),
        Message::Tool(result) => net::links(&result.output),
        Message::User(prompt) => prompt.attachments.iter().flat_map(|text| net::links(text)).collect(),
        Message::Note(_) => Vec::new(),
    });
    let mut choices: Vec<Choice> = Vec::new();
    for choice in served.chain(said.map(|url| Choice::new(url, ""))) {
        if choices.len() == MAX_OFFERED_LINKS {
            break;
        }
        if choices.iter().all(|known| known.value != choice.value) {
            choices.push(choice);
        }
    }
    choices
}

pub(super) async fn open(host: &Host, named: &str) -> Result<Report> {
    let url = match named {
        "" => match links(host) {
            choices if choices.is_empty() => bail!("no address has come up yet; write /open URL, or /open PORT"),
            // Any other may have come from a stranger's text, so the user sees it first.
            choices if choices.len() == 1 && net::is_loopback(&choices[0].value) => choices[0].value.clone(),
            choices => {
                ensure!(host.user.is_present, "/open needs an address here");
                let pick = Question::Pick { title: "Open".into(), choices, takes_other: false };
                let Some(url) = host.user.ask_for_text(pick).await else { return Ok(Report::Nothing) };
                url
            }
        },
        port if port.parse::<u16>().is_ok() => format!("http://localhost:{port}"),
        bare if !bare.contains("://") && net::is_loopback(&format!("http://{bare}")) => format!("http://{bare}"),
        url => url.to_owned(),
    };
    // Another scheme would start some other app.
    let uri = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    let Some(uri) = uri else { bail!("/open takes an address that starts with http:// or https://, or a port") };
    let (mut url, mut port) = (url, uri.port_u16());
    if let Some(remote) = host.opener.extras.remote.as_ref().filter(|_| net::is_loopback(&url)) {
        let (scheme, rest) =
            (uri.scheme_str().unwrap_or_default(), uri.path_and_query().map_or("", |rest| rest.as_str()));
        let own = remote.forward(port.unwrap_or(if scheme == "https" { 443 } else { 80 })).await?;
        let fragment = url.find('#').map_or("", |at| &url[at..]);
        (url, port) = (format!("{scheme}://localhost:{own}{rest}{fragment}"), Some(own));
    }
    if host.opener.services.open(&url).await? {
        return Ok(Report::Text(format!("Opened {url}")));
    }
    let tunnel = port.filter(|_| device::is_remote_login() && net::is_loopback(&url));
    let tunnel = tunnel.map_or(String::new(), |port| format!(", once ssh has -L {port}:localhost:{port}"));
    Ok(Report::Text(format!("There is no browser here. Open this in your own{tunnel}:\n{url}")))
}

pub(super) async fn forward(host: &Host, port: &str) -> Result<Report> {
    let remote = host.opener.extras.remote.as_ref().context("/forward is for a session that was started with --ssh")?;
    if !port.is_empty() {
        remote
            .forward(port.parse().ok().filter(|port| *port > 0).context("write a port, as in /forward 3000")?)
            .await?;
    }
    let row = |(there, here): (&u16, &u16)| (format!("{}:{there}", remote.host()), format!("localhost:{here}"));
    Ok(match Vec::from_iter(remote.forwards.borrow().iter().map(row)) {
        rows if rows.is_empty() => Report::Text("No port is forwarded. /forward 3000 adds one.".into()),
        rows => Report::Rows(rows),
    })
}

pub(super) async fn doctor(host: &Host) -> Result<Report> {
    let (opener, model) = (&host.opener, host.agent().model.borrow().clone());
    let folder = if opener.extras.remote.is_some() { &opener.home } else { &opener.root };
    let mut found = doctor::examine_site(&opener.home, folder, &opener.services).await;
    found.extend(doctor::examine_model(&host.models(), &model).await);
    Ok(Report::Rows(found.into_iter().map(|finding: Finding| (finding.heading(), finding.detail)).collect()))
}
