//! `web_fetch`. Every host on the way passes the gate, and so does a private address behind a name.

use std::{fmt::Write as _, io::Write, net::IpAddr};

use anyhow::{Context as _, Result, bail, ensure};
use ureq::http::Uri;

use super::{Answer, MAX_BODY_BYTES, exchange, html};
use crate::{
    net::{self, Client, Pin, Request, url},
    protocol::{Effect, ToolList, clip},
    tools::{
        Action, Context, Output, Tool,
        arguments::{Arguments, Kind, Parameter},
    },
    workspace::pdf::is_pdf,
};

const MAX_REDIRECTS: usize = 10;
const MAX_TEXT_BYTES: usize = 20_000;
const MAX_ERROR_BYTES: usize = 600;

const ACCEPT: &str = "text/markdown, text/html;q=0.9, */*;q=0.8";

/// What `read` can make use of.
const FILES: [(&str, &str); 5] =
    [("pdf", ".pdf"), ("png", ".png"), ("jpeg", ".jpg"), ("gif", ".gif"), ("webp", ".webp")];

pub const WEB_FETCH: Tool = Tool {
    name: "web_fetch",
    aliases: "fetch fetch_url read_url open_url browse http_get",
    description: "Get a web page as text.",
    // Other agents have a second model answer the prompt from the page.
    parameters: &[
        Parameter::required("url", Kind::Text).or("uri link address"),
        Parameter::unlisted("prompt", Kind::Text),
    ],
    list: Some(ToolList::Full),
    prepare,
};

fn prepare(arguments: Arguments, context: Context) -> Result<Action> {
    let given = url::escaped(arguments.text("url"));
    let address = if given.contains("://") { given } else { format!("https://{given}") };
    let effect = effect_of(&address)?;
    Ok(Action::new(&WEB_FETCH, address.clone(), vec![effect.clone()], async move {
        let (address, answer) = follow(address, effect, &context).await?;
        present(&address, &answer, &context)
    }))
}

fn effect_of(address: &str) -> Result<Effect> {
    let uri = address.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    let name = uri.as_ref().and_then(Uri::host).unwrap_or_default();
    let name = name.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
    ensure!(
        !name.is_empty() && !name.contains('*'),
        "{address} is no http or https address; a host's name must be in ASCII"
    );
    let is_private = name == "localhost" || name.parse::<IpAddr>().is_ok_and(net::is_private);
    Ok(if is_private { Effect::PrivateHost { address: name.clone(), name } } else { Effect::Host(name) })
}

/// Returns the last address and its answer.
async fn follow(mut address: String, permitted: Effect, context: &Context) -> Result<(String, Answer)> {
    let mut permitted = vec![permitted];
    for _ in 0..MAX_REDIRECTS {
        let mut permit = async |effect: Effect| {
            if !permitted.contains(&effect) {
                context
                    .permit(&WEB_FETCH, &address, effect.clone())
                    .await
                    .with_context(|| format!("on to {address}"))?;
                permitted.push(effect);
            }
            anyhow::Ok(())
        };
        // A look-up is a message too, so it comes second.
        let effect = effect_of(&address)?;
        permit(effect.clone()).await?;
        let mut pin = context.cancel.run_until_cancelled(Pin::of(&address)).await.context("interrupted")??;
        if let Effect::Host(name) = effect
            && let Some(private) = pin.private_address()
        {
            permit(Effect::PrivateHost { name, address: private.to_string() }).await?;
        }
        let request = Request { headers: vec![("accept".into(), ACCEPT.into())], ..Request::get(&address) };
        let answer = exchange(Client::pinned(&context.settings, pin), request, context).await?;
        let Some(location) = &answer.location else { return Ok((address, answer)) };
        address = url::join(&address, location).context("the server redirects to an unusable address")?;
    }
    bail!("the server redirects more than {MAX_REDIRECTS} times")
}

fn present(address: &str, answer: &Answer, context: &Context) -> Result<Output> {
    let (kind, spill) = (answer.content_type.split(';').next().unwrap_or_default(), &context.workspace.spill);
    let save = |suffix, bytes| {
        let saved = spill.create(suffix).and_then(|(mut file, path)| file.write_all(bytes).map(|()| path));
        saved.context("cannot save it in termigo's home")
    };
    let kind = if is_pdf(&answer.body) { "application/pdf" } else { kind };
    let is_success = (200..300).contains(&answer.status);
    if let Some((_, suffix)) = FILES.iter().find(|(name, _)| is_success && kind.ends_with(name)) {
        ensure!(!answer.is_cut, "it is larger than {} MiB; download it with a command", MAX_BODY_BYTES >> 20);
        return Ok(Output::text(format!("It is {kind}. Read {} to see it.", save(suffix, &answer.body)?.display())));
    }
    let text = answer.text();
    let is_binary = text.contains('\0') || kind.starts_with("video/") || kind.starts_with("audio/");
    ensure!(!is_binary, "it is {kind}, and not text; download it with a command");
    let text = if kind.contains("html") { html::to_text(&text, address).into() } else { text };
    ensure!(is_success, "{address} answered HTTP {}\n{}", answer.status, clip(&text, MAX_ERROR_BYTES));

    let start = clip(&text, context.max_output.min(MAX_TEXT_BYTES));
    let mut output = format!("[{address}]\n");
    if start.len() < text.len() {
        let start = start
            .rsplit_once('\n')
            .filter(|(lines, _)| lines.len() > start.len() / 2)
            .map_or(start, |(lines, _)| lines);
        let (path, next) = (save(".txt", text.as_bytes())?, start.lines().count() + 1);
        write!(output, "{start}\n[There is more. Grep {}, or read it from offset={next}.]", path.display())?;
    } else {
        output += if text.trim().is_empty() { "[The page has no text. It may need JavaScript.]" } else { &text };
    }
    output.extend(answer.is_cut.then(|| format!("\n[Only its first {} MiB were taken.]", MAX_BODY_BYTES >> 20)));
    Ok(Output::text(output).counted("line"))
}
