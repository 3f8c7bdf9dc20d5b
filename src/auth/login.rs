//! One stored sign-in, and its refresh.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::sleep;

use super::{fetch_json, post_form};
use crate::{
    config::{MAX_CONFIG_BYTES, Redactor, Settings, stored},
    net::Request,
    platform::{files, spawn_for},
    protocol::{Lenient, json},
};

/// A token must outlast the request that it goes with.
const MARGIN_SECONDS: i64 = 60;
const LOCK_POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Login {
    /// Who issued the client's id.
    pub issuer: String,
    pub token_url: String,
    pub client_id: String,
    pub client_secret: String,
    /// The secret goes in the form, and not in a header.
    pub posts_secret: bool,
    pub resource: String,
    pub scope: String,
    pub access_token: String,
    pub refresh_token: String,
    pub expires_at: Option<i64>,
}

impl Login {
    pub fn load(path: &Path) -> Result<Option<Self>> {
        let text =
            files::read_text(path, MAX_CONFIG_BYTES).with_context(|| format!("cannot read {}", path.display()))?;
        // serde's own message may quote a token.
        text.map(|text| json::parse(&text).ok().with_context(|| format!("{} is damaged", path.display()))).transpose()
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        stored::save(path, &json::value(self)?, MAX_CONFIG_BYTES)
    }

    /// Trades a grant for tokens. Returns the whole answer.
    pub async fn redeem(&mut self, settings: &Settings, grant: &[(&str, &str)]) -> Result<Value> {
        let is_basic = !self.client_secret.is_empty() && !self.posts_secret;
        let client = [("client_id", self.client_id.as_str()), ("client_secret", &self.client_secret)];
        let pairs = [grant, if is_basic { &[] } else { &client }, &[("resource", &self.resource)]].concat();
        let mut request = post_form(&self.token_url, &pairs);
        if is_basic {
            let [id, secret] =
                client.map(|(_, value)| String::from_iter(form_urlencoded::byte_serialize(value.as_bytes())));
            request
                .headers
                .push(("authorization".into(), format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}")))));
        }
        let answer = fetch_json(settings, request).await?;
        self.access_token = answer["access_token"].filled().context("the sign-in server gave no token")?.into();
        answer["refresh_token"].filled().into_iter().for_each(|token| self.refresh_token = token.into());
        answer["scope"].filled().into_iter().for_each(|scope| self.scope = scope.into());
        let lifetime = answer["expires_in"].spelled().parse::<i64>().ok();
        self.expires_at = lifetime.map(|seconds| Timestamp::now().as_second().saturating_add(seconds));
        Ok(answer)
    }

    fn needs_refresh(&self, rejected: Option<&str>) -> bool {
        let is_old = self.expires_at.is_some_and(|end| end <= Timestamp::now().as_second() + MARGIN_SECONDS);
        (is_old || rejected == Some(&bearer_of(self))) && !self.refresh_token.is_empty()
    }
}

fn bearer_of(login: &Login) -> String {
    format!("Bearer {}", login.access_token)
}

/// The value for an `Authorization` header, or `None` if nobody has signed in. `rejected` is one that did not work.
pub async fn bearer(
    path: &Path,
    settings: &Settings,
    redactor: &Redactor,
    rejected: Option<&str>,
) -> Result<Option<String>> {
    let mut login = Login::load(path)?;
    if login.as_ref().is_some_and(|login| login.needs_refresh(rejected)) {
        // A refresh token works once, so an interrupt must not lose the new one.
        login = spawn_for(refresh(path.into(), settings.clone(), rejected.map(str::to_owned))).await??;
    }
    redactor.learn(login.iter().flat_map(|login| [login.access_token.clone(), login.refresh_token.clone()]));
    Ok(login.as_ref().map(bearer_of))
}

async fn refresh(path: PathBuf, settings: Settings, rejected: Option<String>) -> Result<Option<Login>> {
    let lock_path = path.with_extension("lock");
    let lock = files::create_private(&lock_path).or_else(|_| fs::File::open(&lock_path))?;
    while !files::try_lock(&lock) {
        sleep(LOCK_POLL).await;
    }
    // Another agent, or another termigo, may have done it meanwhile.
    let mut found = Login::load(&path)?;
    if let Some(login) = found.as_mut().filter(|login| login.needs_refresh(rejected.as_deref())) {
        let token = login.refresh_token.clone();
        login.redeem(&settings, &[("grant_type", "refresh_token"), ("refresh_token", &token)]).await?;
        login.save(&path)?;
    }
    Ok(found)
}

pub fn forget(path: &Path, name: &str) -> Result<()> {
    ensure!(path.exists(), "you are not signed in to {name}");
    fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))
}

/// Puts the sign-in's token on a request. One that is there already counts as rejected. False if there is no new one.
pub async fn authorize(path: &Path, request: &mut Request, settings: &Settings, redactor: &Redactor) -> Result<bool> {
    let rejected = request.headers.extract_if(.., |(name, _)| name == "authorization").last().map(|(_, value)| value);
    let bearer = bearer(path, settings, redactor, rejected.as_deref()).await?.context("you have signed out")?;
    let is_new = rejected.as_ref() != Some(&bearer);
    request.headers.push(("authorization".into(), bearer));
    Ok(is_new)
}
