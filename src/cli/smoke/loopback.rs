//! A server on loopback for the checks to talk to, and the check of TLS.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivatePkcs8KeyDer};

use super::Bench;
use crate::{
    config::Settings,
    net::{Client, Request, cryptography},
    platform::files,
};

/// Any app can connect to loopback.
const MAX_CONNECTION_BYTES: u64 = 4 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves one connection after another until termigo exits. Returns the port.
pub fn listen(mut serve: impl FnMut(TcpStream) -> Option<()> + Send + 'static) -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback")?;
    let port = listener.local_addr()?.port();
    thread::Builder::new().spawn(move || {
        for stream in listener.incoming().map_while(Result::ok) {
            let _ = stream.set_read_timeout(Some(READ_TIMEOUT)).map(|()| serve(stream));
        }
    })?;
    Ok(port)
}

/// Answers each request's body with another, until the client leaves.
pub fn answer(stream: impl Read + Write, reply: &mut dyn FnMut(&[u8]) -> String) -> Option<()> {
    let mut reader = BufReader::new(stream.take(MAX_CONNECTION_BYTES));
    loop {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            reader.read_until(b'\n', &mut head).ok().filter(|length| *length > 0)?;
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        httparse::Request::new(&mut headers).parse(&head).ok()?;
        let length = headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let length = length.map_or(Some(0), |header| str::from_utf8(header.value).ok()?.parse().ok())?;
        let mut body = Vec::new();
        io::copy(&mut (&mut reader).take(length), &mut body).ok()?;
        let reply = reply(&body);
        let response = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{reply}", reply.len());
        reader.get_mut().get_mut().write_all(response.as_bytes()).ok()?;
    }
}

pub async fn tls(bench: &Bench<'_>) -> Result<String> {
    let rcgen::CertifiedKey { cert, signing_key } =
        rcgen::generate_simple_self_signed(["127.0.0.1".into()]).ok().context("cannot make a key")?;
    let ca_file = bench.folder.join("ca.pem");
    files::write_private(&ca_file, cert.pem().as_bytes())?;
    let key = PrivatePkcs8KeyDer::from(signing_key.serialize_der()).into();
    let config = ServerConfig::builder_with_provider(cryptography());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![cert.der().clone()], key)?);
    let port = listen(move |stream| {
        let stream = StreamOwned::new(ServerConnection::new(config.clone()).ok()?, stream);
        answer(stream, &mut |body| files::digest_of(body))
    })?;

    let message = b"a message of several records ".repeat(2000);
    let request = Request { body: Some(message.clone()), ..Request::get(format!("https://127.0.0.1:{port}/")) };
    let is_refused = Client::new(&Settings::default()).send(request.clone()).await.is_err();
    ensure!(is_refused, "a certificate that nobody vouches for was trusted");
    let mut client = Client::new(&Settings { ca_file: Some(ca_file.display().to_string()), ..Settings::default() });
    let digest = client.send(request).await?.bytes(100).await?;
    ensure!(digest == files::digest_of(&message).as_bytes(), "a message was changed on the way");
    Ok("handshake and trust".into())
}
