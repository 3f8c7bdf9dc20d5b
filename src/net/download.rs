//! Fetching a public file. Unlike `Client::send` it follows redirects, since it carries no key.

use std::{
    fs::{self, File, OpenOptions},
    io::Write,
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use ureq::http::Uri;

use super::{Backoff, Client, Error, Request, is_transient_status, url};
use crate::{
    config::Settings,
    platform::{files, in_background},
};

const MAX_REDIRECTS: usize = 8;

pub struct Download<'a> {
    pub url: &'a str,
    pub target: &'a Path,
    pub max_bytes: u64,
    /// With a digest to check the result against, a broken download is continued, by a later run too.
    pub sha256: Option<&'a str>,
}

/// Puts the file in place only once it is whole. `progress` gets the bytes so far, and in all if that is known.
pub async fn download(
    settings: &Settings,
    wanted: &Download<'_>,
    progress: &mut dyn FnMut(u64, Option<u64>),
) -> Result<()> {
    let partial = wanted.target.with_extension("partial");
    let folder = wanted.target.parent().unwrap_or(wanted.target);
    let opened =
        files::create_private_folder(folder).and_then(|()| OpenOptions::new().append(true).create(true).open(&partial));
    let mut file = opened.map_err(|error| files::unwritable_home(folder, &error))?;
    ensure!(files::try_lock(&file), "another termigo is downloading {}; wait for it", wanted.target.display());

    let (mut client, mut backoff) = (Client::new(settings), Backoff::new(settings));
    let mut reached = file.metadata()?.len();
    while let Err(error) = attempt(&mut client, wanted, &mut file, progress).await {
        // A large file may break off many times, and still get further each time.
        if wanted.sha256.is_some() && file.metadata()?.len() > reached {
            (reached, backoff.attempt) = (file.metadata()?.len(), 0);
        }
        let transient = error.downcast_ref::<Error>().is_some_and(|error| error.transient);
        tokio::time::sleep(backoff.next_delay(None).filter(|_| transient).ok_or(error)?).await;
    }
    let whole = File::open(&partial)?;
    if let Some(expected) = wanted.sha256
        && !in_background(|| Ok(files::digest(whole)?)).await?.eq_ignore_ascii_case(expected)
    {
        fs::remove_file(&partial)?;
        bail!("the download has the wrong SHA-256 and was deleted; try again");
    }
    file.sync_data()?;
    Ok(fs::rename(partial, wanted.target)?)
}

async fn attempt(
    client: &mut Client,
    wanted: &Download<'_>,
    file: &mut File,
    progress: &mut dyn FnMut(u64, Option<u64>),
) -> Result<()> {
    let mut length = if wanted.sha256.is_some() { file.metadata()?.len() } else { 0 };
    let mut request = Request::get(wanted.url);
    request.headers.extend((length > 0).then(|| ("range".to_owned(), format!("bytes={length}-"))));
    // A range and a digest are of the file as it is stored.
    request.headers.extend(wanted.sha256.map(|_| ("accept-encoding".to_owned(), "identity".to_owned())));
    for _ in 0..MAX_REDIRECTS {
        let mut response = client.send(request.clone()).await?;
        match (response.status, response.header("location")) {
            (300..400, Some(location)) => {
                request.url =
                    redirect(&request.url, location).context("the server redirects to an unusable address")?;
                continue;
            }
            (416, _) => return Ok(()),
            (206, _) => {}
            (200, _) => length = 0,
            (status, _) => {
                let host = request.url.parse::<Uri>()?.host().unwrap_or_default().to_owned();
                let error =
                    Error::fatal(format!("{host} answered HTTP {status}; check the address, or try again later"));
                bail!(Error { transient: is_transient_status(status), ..error })
            }
        }
        file.set_len(length)?;
        let total = response.header("content-length").and_then(|rest| rest.parse::<u64>().ok()?.checked_add(length));
        while let Some(chunk) = response.chunk().await? {
            length += chunk.len() as u64;
            let is_within = length.max(total.unwrap_or(0)) <= wanted.max_bytes;
            ensure!(is_within, "the download is larger than the {} bytes expected", wanted.max_bytes);
            file.write_all(&chunk).with_context(|| format!("cannot write {}", wanted.target.display()))?;
            progress(length, total);
        }
        return Ok(());
    }
    bail!("the server redirects more than {MAX_REDIRECTS} times")
}

/// Never from https down to http.
fn redirect(from: &str, location: &str) -> Option<String> {
    url::join(from, location)
        .filter(|to| to.starts_with("https:") || (to.starts_with("http:") && from.starts_with("http:")))
}
