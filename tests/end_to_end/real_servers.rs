//! Turns with the protocol's reference servers. `scripts/test-mcp` runs them.

use std::{
    net::{TcpListener, TcpStream},
    process::Stdio,
};

use crate::support::*;

fn use_everything(sandbox: &Sandbox) {
    let tool = |name: &str, arguments| call(&format!("mcp__e__{name}"), arguments);
    let steps = [
        call("find_tools", json!({"query": "sum of two numbers"})),
        tool("get-sum", json!({"a": 2, "b": 40})),
        tool("get-structured-content", json!({"location": "Chicago"})),
        tool("read_resource", json!({})),
        tool("read_resource", json!({"uri": "demo://resource/dynamic/text/1"})),
        tool("get-sum", json!({})),
        tool("trigger-elicitation-request", json!({})),
        tool("get-tiny-image", json!({})),
    ];
    let run = sandbox.turn(&["--allow", "mcp__e"], steps).exits(0);
    let found = ["mcp__e__get-sum", "42", "temperature", "demo://", "Resource 1"];
    found.iter().enumerate().for_each(|(at, text)| assert_has(run.ok(at), text));
    assert_has(run.err(5), "Its arguments are");
    assert_has(run.ok(6), "cancel");
    assert_has(sandbox.server.last().raw, "data:image/");
    sandbox.server.script([say("sunny")]);
    sandbox.run(&["-p", "/mcp__e__args-prompt Oslo"]).exits(0);
    assert_has(sandbox.server.last().raw, "weather in Oslo");
}

#[test]
#[ignore = "needs the reference servers"]
fn everything_over_pipes() {
    let sandbox = Sandbox::new();
    sandbox.run(&["mcp", "add", "e", "mcp-server-everything"]).exits(0);
    use_everything(&sandbox);
}

#[test]
#[ignore = "needs the reference servers"]
fn everything_over_http() {
    let (sandbox, address) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let mut command = sandbox.isolated("mcp-server-everything");
    command.arg("streamableHttp").env("PORT", address.port().to_string()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut server = command.spawn().unwrap();
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        wait_until("the server", || TcpStream::connect(address).is_ok());
        sandbox.run(&["mcp", "add", "e", &format!("http://{address}/mcp")]).exits(0);
        use_everything(&sandbox);
    }));
    server.kill().and_then(|()| server.wait()).unwrap();
    outcome.unwrap();
}

#[test]
#[ignore = "needs the reference servers"]
fn undo_covers_what_the_filesystem_server_writes() {
    let sandbox = Sandbox::new();
    sandbox.write("a.txt", "mine\n");
    sandbox.run(&["mcp", "add", "fs", "--project", "--", "mcp-server-filesystem", "."]).exits(0);
    let path = sandbox.path("a.txt");
    let steps = [
        call("mcp__fs__read_text_file", json!({"path": path})),
        call("mcp__fs__write_file", json!({"path": path, "content": "new"})),
    ];
    assert_eq!(sandbox.turn(&["--allow", "mcp__fs__*"], steps).ok(0), "mine\n");
    assert_eq!(sandbox.read("a.txt"), "new");
    sandbox.slash("/undo");
    assert_eq!(sandbox.read("a.txt"), "mine\n");
}
