//! Setting up a local model. The hub is scripted, and `llama-server` is a script that reports how it was started;
//! `real_model.rs` runs the real one.

use termigo::platform::files::digest_of;

use crate::support::*;

const WEIGHTS: &[u8] = b"GGUF and then some weights";

/// Has a package manager that installs the stand-in server.
fn device() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.unconfigure();
    let (hub, home) = (sandbox.server.url.clone(), sandbox.home.display().to_string());
    sandbox.write("../stand-in", "#!/bin/sh\necho \"$@\" >arguments; cat \"$2\" >loaded; echo out of memory; exit 1\n");
    sandbox.write("../bin/pkg", "#!/bin/sh\necho \"pkg $*\"; cp ../stand-in ../bin/llama-server\n");
    sandbox.shell("chmod +x ../stand-in ../bin/pkg; for name in sh cp cat chmod sleep; do ln -s \"$(command -v $name)\" ../bin; done");
    [("HF_ENDPOINT", hub), ("PATH", format!("{home}/bin")), ("PREFIX", home), ("TERMUX_VERSION", "1".into())]
        .iter()
        .for_each(|(name, value)| sandbox.set(name, value));
    sandbox
}

fn files() -> Step {
    let file = |path: &str, size| json!({"path": path, "size": size, "lfs": {"oid": digest_of(WEIGHTS)}});
    respond(
        200,
        json!([file("mmproj-Q4_K_M.gguf", 1), file("m-Q2_K.gguf", 2), file("m-Q4_K_M.gguf", WEIGHTS.len())])
            .to_string(),
    )
    .step()
}

#[test]
fn with_no_key_the_set_up_is_offered_with_its_size_and_done_on_a_yes() {
    let sandbox = device();
    let probes = (0..4).map(|_| respond(404, "").step());
    sandbox.server.script(probes.chain([files(), respond(200, WEIGHTS).step()]));
    let terminal = Terminal::open(&sandbox, &[]);
    terminal.expect("this device");
    terminal.enter("this dev");
    if is_emulated() {
        assert_has(terminal.expect("exit 1"), "no build for a 32-bit system");
        return;
    }
    let offer = terminal.expect("Go ahead?");
    assert!(
        offer.contains("pkg install -y llama-cpp") && (offer.contains("(1281 MB)") || offer.contains("(533 MB)")),
        "{offer}"
    );
    assert_eq!(sandbox.server.requests().len(), 4, "the hub is contacted only after a yes");
    terminal.enter("y");
    assert_has(terminal.expect("exit 1"), "It said:\nout of memory");
    assert_eq!(sandbox.bytes("loaded"), WEIGHTS);
    assert_has(sandbox.read("arguments"), "--host 127.0.0.1");
}

#[test]
fn a_download_follows_redirects_continues_after_a_cut_and_is_kept() {
    let sandbox = device();
    sandbox.shell("cp ../stand-in ../bin/llama-server");
    let moved = respond(302, "").header("location", "/cdn/blob");
    sandbox.server.script([
        files(),
        files(),
        moved.step(),
        respond(200, &WEIGHTS[..10]).ending(Ending::Cut).step(),
        respond(206, &WEIGHTS[10..]).step(),
    ]);
    for _ in 0..2 {
        assert_has(sandbox.run(&["--local", "org/m-GGUF", "-p", "go"]).stderr, "Loading m-Q4_K_M");
        assert_eq!(sandbox.bytes("loaded"), WEIGHTS);
    }
    let requests = sandbox.server.requests();
    assert_eq!(
        (requests.len(), requests[3].path.as_str(), requests[4].headers["range"].as_str()),
        (5, "/cdn/blob", "bytes=10-")
    );
}

#[test]
fn a_download_that_gets_further_each_time_never_runs_out_of_tries() {
    let sandbox = device();
    sandbox.shell("cp ../stand-in ../bin/llama-server");
    sandbox.write("../.termigo/config.json", r#"{"max_retries": 1}"#);
    let cut = |status, part| respond(status, part).ending(Ending::Cut).step();
    let parts = [cut(200, &WEIGHTS[..5]), cut(206, &WEIGHTS[5..10]), respond(206, &WEIGHTS[10..]).step()];
    sandbox.server.script([files(), files()].into_iter().chain(parts));
    sandbox.run(&["--local", "org/m-GGUF", "-p", "go"]);
    assert_eq!(sandbox.bytes("loaded"), WEIGHTS);
}

#[test]
fn a_damaged_download_is_never_loaded_and_nothing_is_installed_unasked() {
    let sandbox = device();
    sandbox.server.script([files()]);
    sandbox.run(&["--local", "org/m", "-p", "go"]).exits(1);
    assert!(!sandbox.has("../bin/llama-server"));

    sandbox.shell("cp ../stand-in ../bin/llama-server");
    sandbox.server.script([files(), files(), respond(200, "tampered").step()]);
    assert_has(sandbox.run(&["--local", "org/m", "-p", "go"]).exits(1).stderr, "wrong SHA-256");
    assert!(!sandbox.has("loaded"));
}
