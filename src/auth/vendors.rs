//! How each vendor that allows it signs a user in. No other application's client id is ever used.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Login, Person, Visit, device, fetch_json, forget, random, secret};
use crate::{
    config::{Keys, Settings, login_path},
    net::Request,
    platform::files,
    protocol::Lenient,
};

pub const NAMES: [&str; 4] = ["openrouter", "chatgpt", "xai", "copilot"];

const OPENAI: &str = "https://auth.openai.com";
const OPENAI_PORT: u16 = 1455;
const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
/// For a phone whose clock is a little off.
const CLOCK_SLACK_SECONDS: i64 = 600;

/// The name, where the flow starts, where it ends, and the scope.
const DEVICE_FLOWS: [[&str; 4]; 2] = [
    [
        "xai",
        "https://auth.x.ai/oauth2/device/code",
        "https://auth.x.ai/oauth2/token",
        "openid offline_access api:access",
    ],
    ["copilot", "https://github.com/login/device/code", "https://github.com/login/oauth/access_token", "read:user"],
];

pub async fn sign_in(name: &str, home: &Path, settings: &Settings, person: &dyn Person) -> Result<()> {
    let login = match (name, DEVICE_FLOWS.iter().find(|flow| flow[0] == name)) {
        ("openrouter", _) => {
            let key = openrouter(settings, person).await?;
            return Keys::store(home, name, Some(Keys::clean(&key)?));
        }
        ("chatgpt", _) => chatgpt(home, settings, person).await?,
        (_, Some([_, start, end, scope])) => {
            let client_id = settings.providers.get(name).and_then(|own| own.client_id.clone()).with_context(|| {
                format!("{name} signs in only applications that it has approved; set the id of yours with `termigo config set providers.{name}.client_id ID`")
            })?;
            let mut login = Login { client_id, token_url: (*end).into(), scope: (*scope).into(), ..Login::default() };
            device::sign_in(&mut login, start, settings, person).await?;
            login
        }
        ("anthropic" | "claude" | "gemini" | "google" | "antigravity", _) => {
            bail!(
                "{name} forbids other programs to use its subscriptions; store an API key with `termigo config set-key`"
            )
        }
        _ => bail!("there is no sign-in for {name}; there is for {}", NAMES.join(", ")),
    };
    login.save(&login_path(home, name))
}

pub fn sign_out(name: &str, home: &Path) -> Result<()> {
    ensure!(NAMES.contains(&name), "there is no sign-in for {name}; there is for {}", NAMES.join(", "));
    match Keys::load(home)? {
        keys if name == "openrouter" && keys.get(name).is_some() => Keys::store(home, name, None),
        _ => forget(&login_path(home, name), name),
    }
}

async fn openrouter(settings: &Settings, person: &dyn Person) -> Result<String> {
    let visit = Visit::prepare("localhost", 0, "/callback/").await?;
    // It passes no state back, so the path holds that.
    let callback = format!("{}{}", visit.redirect, visit.state);
    let query = visit.make("https://openrouter.ai/auth", &[("callback_url", &callback)], person).await?;
    let body = json!({"code": query.get("code"), "code_verifier": visit.verifier, "code_challenge_method": "S256"});
    let answer = fetch_json(
        settings,
        Request::post("https://openrouter.ai/api/v1/auth/keys", "application/json", body.to_string()),
    );
    Ok(answer.await?["key"].filled().context("OpenRouter gave no key")?.into())
}

/// A UUID of version 4, which stays the same for this home.
fn installation(home: &Path) -> Result<String> {
    let path = home.join("logins/installation");
    if let Some(id) = files::read_text(&path, 100)? {
        return Ok(id.trim().into());
    }
    let mut bytes = random::<16>()?;
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    let id = [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| files::hex(&bytes[part])).join("-");
    files::write_private(&path, id.as_bytes()).map_err(|error| files::unwritable_home(home, &error))?;
    Ok(id)
}

async fn chatgpt(home: &Path, settings: &Settings, person: &dyn Person) -> Result<Login> {
    let (visit, nonce) = (Visit::prepare("127.0.0.1", OPENAI_PORT, "/auth/callback").await?, secret()?);
    let (token_url, resource) = (format!("{OPENAI}/api/accounts/oauth/token"), "https://api.openai.com/v1".into());
    let mut login = Login { token_url, resource, ..Login::default() };
    let asked = [
        ("client_id", "dynamic_agent_client"),
        ("agent_name_hint", "termigo"),
        ("ext_agent_host_id", &format!("urn:uuid:{}", installation(home)?)),
        ("resource", &login.resource),
        ("scope", &format!("openid profile email offline_access resource.invoke {PLAN_SCOPE}")),
        ("nonce", &nonce),
    ];
    let query = visit.authorize(&format!("{OPENAI}/api/accounts/authorize"), &asked, person).await?;
    login.client_id = query.get("client_id").context("OpenAI issued no client id; paste the whole address")?.clone();
    let answer = visit.redeem(&mut login, &query, settings).await?;

    // It came straight from the issuer over TLS, which OpenID Connect accepts in place of its signature.
    let claims = answer["id_token"].text().split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
    let claims: Value = claims.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    let is_ours = claims["iss"].text().trim_end_matches('/') == OPENAI
        && claims["aud"].one_or_many().iter().any(|audience| *audience == login.client_id)
        && claims["nonce"] == nonce
        && claims["exp"].as_i64().is_some_and(|end| end > Timestamp::now().as_second() - CLOCK_SLACK_SECONDS);
    ensure!(is_ours, "the ID token is not for this sign-in; check the clock, and start again");
    ensure!(login.scope.split(' ').any(|scope| scope == PLAN_SCOPE), "the use of your ChatGPT plan was not granted");
    Ok(login)
}
