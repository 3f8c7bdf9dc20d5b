//! Signing in, with a loopback server that poses as each vendor.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Stdio,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};

use crate::support::*;

type Query = HashMap<String, String>;

const SCOPE: &str = "openid chatgpt.tokens.use.direct";

fn vendors() -> (Sandbox, Server) {
    let (mut sandbox, vendor) = (Sandbox::new(), Server::start());
    sandbox.write(
        "../ca.pem",
        vendor.pose_as(&["openrouter.ai", "auth.openai.com", "api.openai.com", "auth.x.ai", "api.x.ai"]),
    );
    sandbox.set("SSL_CERT_FILE", "~/ca.pem");
    sandbox.set("HTTPS_PROXY", &vendor.url);
    (sandbox, vendor)
}

fn query(text: &str) -> Query {
    form_urlencoded::parse(text.rsplit('?').next().unwrap().trim().as_bytes()).into_owned().collect()
}

fn answer(body: Value) -> Step {
    respond(200, body.to_string()).step()
}

/// `browse` gets the query of the address that is shown, and gives what the user pastes.
fn log_in(sandbox: &Sandbox, name: &str, browse: impl FnOnce(&Query) -> String) -> (Query, Run) {
    let mut child = sandbox.command(&["login", name]).stdin(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap());
    let asked = query(&(&mut said).lines().map(Result::unwrap).find(|line| line.starts_with("https://")).unwrap());
    let pasted = browse(&asked);
    // It may have ended by now.
    let _ = child.stdin.take().unwrap().write_all(pasted.as_bytes());
    let mut run = Run::of(child);
    said.read_to_string(&mut run.stderr).unwrap();
    (asked, run)
}

fn log_in_to_chatgpt(sandbox: &Sandbox, vendor: &Server, seconds: i64, spoil: impl FnOnce(&mut Value)) -> (Query, Run) {
    log_in(sandbox, "chatgpt", |asked| {
        let mut claims = json!({"iss": "https://auth.openai.com", "aud": ["own"], "nonce": asked["nonce"], "exp": 1u64 << 40, "scope": SCOPE});
        spoil(&mut claims);
        let id_token = format!("e30.{}.", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
        let tokens = json!({"access_token": "access-number-1", "refresh_token": "refresh-number-1", "expires_in": seconds, "id_token": id_token, "scope": claims["scope"]});
        vendor.script([answer(tokens)]);
        let redirect = |state: &str| format!("{}?code=c&client_id=own&state={state}\n", asked["redirect_uri"]);
        redirect("forged") + &redirect(&asked["state"])
    })
}

fn challenge(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier))
}

#[test]
fn openrouter_comes_back_through_the_browser_with_a_key() {
    let (sandbox, vendor) = vendors();
    vendor.script([answer(json!({"key": "sk-or-0123456789"}))]);
    let (asked, run) = log_in(&sandbox, "openrouter", |asked| {
        let (host, path) = asked["callback_url"].trim_start_matches("http://").split_once('/').unwrap();
        let connect = || TcpStream::connect(host.replace("localhost", "127.0.0.1")).unwrap();
        let _silent = connect();
        for target in ["callback/other?code=forged".into(), format!("{path}?code=real")] {
            let mut stream = connect();
            stream.write_all(format!("GET /{target} HTTP/1.1\r\n\r\n").as_bytes()).unwrap();
            stream.read_to_end(&mut Vec::new()).unwrap();
        }
        String::new()
    });
    assert_lacks(run.exits(0).stderr, "sk-or");
    let sent = vendor.last().body;
    assert_eq!(
        [&sent["code"], &json!(challenge(sent["code_verifier"].as_str().unwrap()))],
        ["real", &asked["code_challenge"]]
    );
    assert_has(sandbox.read("../.termigo/keys.json"), "sk-or-0123456789");
    sandbox.run(&["logout", "openrouter"]).exits(0);
    assert_lacks(sandbox.read("../.termigo/keys.json"), "sk-or");
}

#[test]
fn where_no_browser_opens_the_address_goes_to_the_terminals_clipboard() {
    let (sandbox, _vendor) = vendors();
    let terminal = Terminal::open(&sandbox, &["login", "openrouter"]);
    terminal.expect("clipboard");
    assert_has(terminal.clipboard(), "https://openrouter.ai/auth?callback_url=");
}

#[test]
fn chatgpt_takes_a_pasted_redirect_and_refreshes_with_rotation() {
    let (sandbox, vendor) = vendors();
    assert_has(sandbox.run(&["-m", "chatgpt", "-p", "go"]).exits(1).stderr, "termigo login chatgpt");
    let (asked, run) = log_in_to_chatgpt(&sandbox, &vendor, 0, |_| ());
    assert_has(run.exits(0).stderr, "not the address of this sign-in");
    let sent = query(&vendor.take_requests()[0].raw);
    assert_eq!([&challenge(&sent["code_verifier"]), &sent["client_id"]], [&asked["code_challenge"], "own"]);
    assert_eq!(sandbox.shell("stat -c %a ../.termigo/logins/chatgpt.json"), "600\n");

    let tokens = |n| {
        answer(
            json!({"access_token": format!("access-number-{n}"), "refresh_token": format!("refresh-number-{n}"), "expires_in": 3600}),
        )
    };
    vendor.script([
        tokens(2),
        respond(401, "{}").step(),
        tokens(3),
        bash("cat ~/.termigo/logins/*.json"),
        say("hello"),
    ]);
    assert_eq!(sandbox.run(&["-m", "chatgpt", "--yolo", "-p", "go"]).exits(0).stdout, "hello\n");
    let sent = vendor.take_requests();
    assert_eq!(
        [&query(&sent[0].raw)["refresh_token"], &query(&sent[2].raw)["refresh_token"]],
        ["refresh-number-1", "refresh-number-2"]
    );
    assert_eq!(sent[4].headers["authorization"], "Bearer access-number-3");
    assert_eq!(sent[4].body["input"][0]["type"], "additional_tools");
    ["number-3", "prompt_cache_key", "max_output_tokens"].iter().for_each(|text| assert_lacks(&sent[4].raw, text));
    sandbox.run(&["logout", "chatgpt"]).exits(0);
    assert!(!sandbox.has("../.termigo/logins/chatgpt.json"));
}

#[test]
fn a_token_for_another_sign_in_or_without_the_plan_is_not_kept() {
    let (sandbox, vendor) = vendors();
    for claim in ["iss", "aud", "nonce", "exp", "scope"] {
        log_in_to_chatgpt(&sandbox, &vendor, 3600, |claims| claims[claim] = "other".into()).1.exits(1);
        assert!(!sandbox.has("../.termigo/logins/chatgpt.json"), "{claim}");
    }
}

#[test]
fn a_refused_subscription_never_falls_over_to_a_paid_key() {
    let (mut sandbox, vendor) = vendors();
    sandbox.set("OPENAI_API_KEY", "sk-paid-0123456789");
    sandbox.configure(json!({"model": null, "fallback": ["openai"]}));
    log_in_to_chatgpt(&sandbox, &vendor, 3600, |_| ()).1.exits(0);
    let spent = respond(429, r#"{"error":{"code":"subscription_sharing_usage_limit_exceeded"}}"#);
    let expired = vec![respond(401, "{}").step(), respond(400, r#"{"error":"invalid_grant"}"#).step()];
    for (steps, remedy) in [(vec![spent.step()], "plan is used up"), (expired, "termigo login chatgpt")] {
        let count = (vendor.take_requests(), steps.len()).1;
        vendor.script(steps);
        assert_has(sandbox.run(&["-p", "go"]).exits(1).stderr, remedy);
        assert_eq!(vendor.requests().len(), count);
    }
}

#[test]
fn the_device_flow_needs_a_client_id_of_the_users() {
    let (mut sandbox, vendor) = vendors();
    sandbox.set("XAI_API_KEY", "xai-paid-0123456789");
    assert_has(sandbox.run(&["login", "xai"]).exits(1).stderr, "providers.xai.client_id");
    assert_has(sandbox.run(&["login", "claude"]).exits(1).stderr, "forbids");
    assert!(vendor.requests().is_empty());
    sandbox.run(&["config", "set", "providers.xai.client_id", "mine"]).exits(0);
    let offer =
        json!({"device_code": "d", "user_code": "AB-CD", "verification_uri": "https://x.ai/device", "interval": 1});
    vendor.script([
        answer(offer),
        answer(json!({"error": "authorization_pending"})),
        answer(json!({"access_token": "plan"})),
        say("hi"),
    ]);
    assert_has(sandbox.run(&["login", "xai"]).exits(0).stderr, "AB-CD");
    assert!(vendor.requests().iter().all(|request| query(&request.raw)["client_id"] == "mine"));
    sandbox.run(&["-m", "xai", "-p", "go"]).exits(0);
    assert_eq!(vendor.last().headers["authorization"], "Bearer plan");
}
