//! Finding out who guards a server, registering there, and signing in.

use std::{path::PathBuf, rc::Rc};

use anyhow::{Context, Result, bail, ensure};
use fluent_uri::Uri;
use serde_json::{Value, json};

use super::{Server, Surroundings};
use crate::{
    auth::{self, Login, Person, Visit, fetch_json},
    net::{self, Request},
    protocol::Lenient,
};

const OFFLINE: &str = "offline_access";

/// What `WWW-Authenticate` says.
#[derive(Default)]
pub struct Challenge {
    metadata_url: Option<String>,
    scope: Option<String>,
    pub wants_more_scope: bool,
}

impl Challenge {
    pub fn of(header: &str) -> Self {
        let value = |name: &str| {
            let is_start = |(at, _): &(usize, _)| header[..*at].ends_with([' ', ',']);
            let rest = &header[header.match_indices(&format!("{name}=")).find(is_start)?.0 + name.len() + 1..];
            rest.strip_prefix('"')
                .map_or(rest.split([',', ' ']).next(), |quoted| quoted.split('"').next())
                .map(str::to_owned)
        };
        let wants_more_scope = value("error").is_some_and(|error| error == "insufficient_scope");
        Self { metadata_url: value("resource_metadata"), scope: value("scope"), wants_more_scope }
    }
}

pub struct Guard {
    name: String,
    url: String,
    path: PathBuf,
    client_id: String,
    client_secret: String,
    client_metadata_url: String,
    port: u16,
    scope: String,
    pub around: Rc<Surroundings>,
}

/// `https://host`, and the path without a slash at its end.
fn split(url: &str) -> Result<(String, String)> {
    let uri = Uri::parse(url).ok().with_context(|| format!("{url:.100} is no address"))?;
    let origin = format!("{}://{}", uri.scheme(), uri.authority().map_or("", |authority| authority.as_str()));
    Ok((origin.to_lowercase(), uri.path().as_str().trim_end_matches('/').into()))
}

fn has(list: &Value, word: &str) -> bool {
    list.items().iter().any(|own| own == word)
}

impl Guard {
    pub fn new(server: &Server, url: &str) -> Result<Self> {
        let given = server.spec.entry.at("oauth");
        let text = |key| server.spec.expand(given.at(key).text());
        Ok(Self {
            name: server.spec.name.clone(),
            url: url.into(),
            path: server.login_path(),
            client_id: text("clientId")?,
            client_secret: text("clientSecret")?,
            client_metadata_url: text("clientMetadataUrl")?,
            port: given.at("callbackPort").count().try_into().unwrap_or(0),
            scope: Vec::from_iter(given.at("scopes").one_or_many().iter().map(Lenient::text)).join(" "),
            around: server.around.clone(),
        })
    }

    /// `None` as well if the refresh is refused, so that a new sign-in follows.
    pub async fn bearer(&self, rejected: Option<&str>) -> Result<Option<String>> {
        match auth::bearer(&self.path, &self.around.settings, &self.around.redactor, rejected).await {
            Err(error) if !error.is::<net::Error>() => Ok(None),
            bearer => bearer,
        }
    }

    /// A server on the internet must not have termigo call into the user's own network.
    async fn fetch(&self, request: Request) -> Result<Value> {
        self.ensure_no_nearer(&request.url).await?;
        fetch_json(&self.around.settings, request).await
    }

    async fn ensure_no_nearer(&self, url: &str) -> Result<()> {
        let is_private = async |url| net::Pin::of(url).await.is_ok_and(|mut pin| pin.private_address().is_some());
        ensure!(!is_private(url).await || is_private(&self.url).await, "it points to a private address, {url:.100}");
        Ok(())
    }

    async fn first_of(&self, urls: Vec<String>) -> Result<Option<Value>> {
        for url in urls {
            match self.fetch(Request::get(url)).await {
                Err(error) if error.downcast_ref::<net::Error>().is_some_and(|it| it.is_unreachable) => {
                    return Err(error);
                }
                Err(_) => {}
                Ok(document) => return Ok(Some(document)),
            }
        }
        Ok(None)
    }

    /// What the server says of itself, and what its authorization server does.
    async fn discover(&self, challenge: &Challenge) -> Result<(Value, Value)> {
        let (origin, path) = split(&self.url)?;
        let usual = [path.as_str(), ""].map(|path| format!("{origin}/.well-known/oauth-protected-resource{path}"));
        let own = self.first_of(challenge.metadata_url.clone().map_or(usual.into(), |url| vec![url])).await?;
        if let Some(resource) = own.as_ref().map(|own| own["resource"].text()) {
            let (its_origin, its_path) = split(resource)?;
            let is_it = its_origin == origin && format!("{path}/").starts_with(&format!("{its_path}/"));
            ensure!(is_it, "its sign-in is for another server, {resource:.100}");
        }
        // In the revision of March 2025 the server is its own.
        let issuer = own.as_ref().and_then(|own| own["authorization_servers"][0].filled()).unwrap_or(&origin);
        let (base, tenant) = split(issuer)?;
        let mut urls = vec![
            format!("{base}/.well-known/oauth-authorization-server{tenant}"),
            format!("{base}/.well-known/openid-configuration{tenant}"),
            format!("{base}{tenant}/.well-known/openid-configuration"),
        ];
        urls.dedup();
        let issuing = match (self.first_of(urls).await?, &own) {
            (Some(found), None) => found,
            (Some(found), Some(_)) if found["issuer"].text().trim_end_matches('/') == issuer.trim_end_matches('/') => {
                found
            }
            (Some(_), Some(_)) => bail!("the metadata of {issuer:.100} names another issuer"),
            (None, Some(_)) => bail!("{issuer:.100} does not say how to sign in"),
            (None, None) => json!({
                "issuer": origin, "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"), "registration_endpoint": format!("{origin}/register"),
            }),
        };
        let methods = &issuing["code_challenge_methods_supported"];
        ensure!(has(methods, "S256") || (own.is_none() && methods.is_null()), "its sign-in does not offer PKCE");
        Ok((own.unwrap_or_default(), issuing))
    }

    pub async fn sign_in(&self, challenge: &Challenge, person: &dyn Person) -> Result<()> {
        ensure!(
            person.may_sign_in(),
            "it needs the user to sign in, with `/mcp login {0}` or `termigo mcp login {0}`",
            self.name
        );
        auth::ensure_private(self.url.split('?').next().unwrap_or_default())?;
        let (own, issuing) = self.discover(challenge).await?;
        let issuer = issuing["issuer"].text();
        // A client's id and secret belong to whoever issued them.
        let earlier = Login::load(&self.path).ok().flatten();
        let has_moved = earlier.as_ref().is_some_and(|earlier| earlier.issuer != issuer);
        ensure!(
            !has_moved || self.client_id.is_empty(),
            "it now signs in at {issuer:.100}; check oauth.clientId, then run `termigo mcp logout {}`",
            self.name
        );
        let earlier = earlier.filter(|_| !has_moved).unwrap_or_default();
        let supported = Vec::from_iter(own["scopes_supported"].items().iter().map(Lenient::text)).join(" ");
        let needed = challenge.scope.as_ref().unwrap_or(if self.scope.is_empty() { &supported } else { &self.scope });
        let offline = if has(&issuing["scopes_supported"], OFFLINE) { OFFLINE } else { "" };
        let mut scopes = Vec::from_iter([&earlier.scope, needed, offline].into_iter().flat_map(str::split_whitespace));
        scopes.sort_unstable();
        scopes.dedup();
        let mut login = Login {
            issuer: issuer.into(),
            token_url: issuing["token_endpoint"].text().into(),
            resource: own["resource"].filled().unwrap_or(self.url.split(['?', '#']).next().unwrap_or_default()).into(),
            scope: scopes.join(" "),
            ..Login::default()
        };
        self.ensure_no_nearer(&login.token_url).await?;
        let visit =
            Visit::prepare(if self.port == 0 { "127.0.0.1" } else { "localhost" }, self.port, "/callback").await?;
        self.identify(&mut login, &issuing, &visit.redirect).await?;

        let asked = [("client_id", login.client_id.as_str()), ("scope", &login.scope), ("resource", &login.resource)];
        let query = visit.authorize(issuing["authorization_endpoint"].text(), &asked, person).await?;
        let is_promised = issuing["authorization_response_iss_parameter_supported"] == true;
        ensure!(
            query.get("iss").map_or(!is_promised, |named| named == issuer),
            "the redirect does not come from {issuer:.100}"
        );
        visit.redeem(&mut login, &query, &self.around.settings).await?;
        login.save(&self.path)
    }

    /// By the user's own registration, by a published document, or by registering now.
    async fn identify(&self, login: &mut Login, issuing: &Value, redirect: &str) -> Result<()> {
        let methods = &issuing["token_endpoint_auth_methods_supported"];
        let method =
            ["none", "client_secret_basic", "client_secret_post"].into_iter().find(|method| has(methods, method));
        login.posts_secret = has(methods, "client_secret_post") && !has(methods, "client_secret_basic");
        if !self.client_id.is_empty() {
            (login.client_id, login.client_secret) = (self.client_id.clone(), self.client_secret.clone());
        } else if !self.client_metadata_url.is_empty() && issuing["client_id_metadata_document_supported"] == true {
            login.client_id = self.client_metadata_url.clone();
        } else {
            let url = issuing["registration_endpoint"]
                .filled()
                .context("it needs a client id; register one there, and give it as oauth.clientId")?;
            let own = json!({
                "client_name": "termigo", "application_type": "native", "redirect_uris": [redirect],
                "grant_types": ["authorization_code", "refresh_token"], "response_types": ["code"],
                "token_endpoint_auth_method": method.unwrap_or("none"),
            });
            let client =
                self.fetch(Request::post(url, "application/json", own.to_string())).await.context("cannot register")?;
            let method = client["token_endpoint_auth_method"].filled().or(method);
            login.client_id = client["client_id"].filled().context("it issued no client id")?.into();
            login.client_secret = if method == Some("none") { "" } else { client["client_secret"].text() }.into();
            login.posts_secret = method == Some("client_secret_post");
        }
        Ok(())
    }
}
