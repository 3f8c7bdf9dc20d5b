//! The device flow of RFC 8628: the user enters a code in any browser, while termigo asks until that is done.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::time::{sleep, timeout};

use super::{Login, Person, Refusal, ensure_private, fetch_json, post_form};
use crate::{config::Settings, net, protocol::Lenient};

const GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const STEP_SECONDS: u64 = 5;
const MAX_SECONDS: u64 = 1800;

pub(super) async fn sign_in(login: &mut Login, endpoint: &str, settings: &Settings, person: &dyn Person) -> Result<()> {
    let offer =
        fetch_json(settings, post_form(endpoint, &[("client_id", &login.client_id), ("scope", &login.scope)])).await?;
    let page = offer["verification_uri_complete"].filled().unwrap_or(offer["verification_uri"].text());
    ensure_private(page)?;
    person.tell(&format!("Your code is {}", offer["user_code"].text()));
    person.open(page).await;
    let mut interval = offer["interval"].as_u64().unwrap_or(STEP_SECONDS).clamp(1, MAX_SECONDS);
    let poll = async {
        loop {
            sleep(Duration::from_secs(interval)).await;
            let grant = [("grant_type", GRANT), ("device_code", offer["device_code"].text())];
            let Err(error) = login.redeem(settings, &grant).await else { return Ok(()) };
            match error.downcast_ref::<Refusal>().map(|refusal| refusal.code.as_str()) {
                Some("authorization_pending") => {}
                Some("slow_down") => interval += STEP_SECONDS,
                // Android may cut an app's network while the browser is in front.
                None if error.downcast_ref::<net::Error>().is_some_and(|error| error.transient) => {}
                _ => bail!(error),
            }
        }
    };
    let lifetime = offer["expires_in"].as_u64().unwrap_or(MAX_SECONDS).min(MAX_SECONDS);
    timeout(Duration::from_secs(lifetime), poll).await.context("the code has expired; start again")?
}
