use super::sent;
use crate::support::*;

const NEW_KEY: &str = "sk-new-abcdefghijklmnop";

/// The answers to the probes for local servers.
fn no_local_server() -> impl Iterator<Item = Step> {
    (0..4).map(|_| respond(404, "").step())
}

fn listing(ids: &[&str]) -> Step {
    respond(200, json!({"data": ids.iter().map(|id| json!({"id": id})).collect::<Vec<_>>()}).to_string()).step()
}

/// The scripted server stands in for the vendor, as its proxy.
fn with_vendor(host: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.unconfigure();
    sandbox.write("../ca.pem", sandbox.server.pose_as(&[host]));
    sandbox.run(&["config", "set", "ca_file", &sandbox.path("../ca.pem").display().to_string()]).exits(0);
    sandbox.set("HTTPS_PROXY", &sandbox.server.url.clone());
    sandbox
}

#[test]
fn a_provider_a_checked_key_and_a_model_are_all_the_set_up() {
    let sandbox = with_vendor("openrouter.ai");
    let steps = [respond(401, "{}").step(), respond(200, "{}").step(), listing(&["acme/chat", "acme/coder"])];
    sandbox.server.script(no_local_server().chain(steps));
    let terminal = Terminal::open(&sandbox, &[]);
    assert_has(terminal.expect("› anthropic"), "this device");
    terminal.enter("router");
    terminal.expect("Paste your openrouter key");
    terminal.enter("sk-wrong-abcdefghijklmnop");
    terminal.until("the second try", |text| text.contains("rejected that key") && text.contains("Paste your"));
    assert!(!sandbox.has("../.termigo/keys.json"));
    terminal.paste(&format!(" {NEW_KEY}\n"));
    terminal.enter("");
    terminal.expect("acme/coder");
    terminal.enter("coder");
    terminal.expect("> a task");
    assert_lacks(terminal.written(), "abcdefgh");
    assert_eq!(sandbox.server.requests()[5].path, "/api/v1/key");

    sent(&sandbox, &terminal, &format!("is {NEW_KEY} right?"));
    assert_eq!(sandbox.server.last().headers["authorization"], format!("Bearer {NEW_KEY}"));
    assert_eq!(sandbox.shell("cd ../.termigo; grep -rl abcdefgh ."), "./keys.json\n");
    drop(terminal);
    assert_has(Terminal::ready(&sandbox, &[]).text(), "openrouter/acme/coder · build");
}

#[test]
fn found_keys_and_running_servers_come_first_and_giving_up_saves_nothing() {
    let mut sandbox = with_vendor("api.groq.com");
    sandbox.set("GROQ_API_KEY", NEW_KEY);
    let probe = || -> Step {
        Box::new(
            |request| if request.path.starts_with("/lmstudio") { listing(&["m"])(request) } else { respond(404, "") },
        )
    };
    sandbox.server.script((0..4).map(|_| probe()));
    let before = sandbox.read("../.termigo/config.json");
    let terminal = Terminal::open(&sandbox, &[]);
    let rows: Vec<_> =
        terminal.expect("› groq").split_once('›').unwrap().1.split_whitespace().take(7).map(str::to_owned).collect();
    assert_eq!(rows.join(" "), "groq key found lmstudio running here anthropic");
    terminal.send(ESC);
    terminal.expect("exit 1");
    assert!(terminal.is_restored());
    assert_eq!(sandbox.read("../.termigo/config.json"), before);
}

#[test]
fn provider_adds_a_server_by_its_address_and_the_conversation_moves_to_it() {
    let sandbox = Sandbox::new();
    sandbox.unconfigure();
    let other = Server::start();
    other.script([respond(401, "{}").step(), listing(&["m"]), say("from the other")]);
    sandbox.server.script(no_local_server());
    let terminal = Terminal::ready(&sandbox, &["-m", "ollama/old"]);
    terminal.enter("/provider");
    terminal.expect("type to filter");
    terminal.enter("another");
    terminal.expect("Its address");
    terminal.enter(&other.url);
    terminal.expect("Paste your server key");
    terminal.enter(NEW_KEY);
    terminal.expect("› m");
    terminal.enter("");
    terminal.finished("server/m · build");
    terminal.enter(NEW_KEY);
    terminal.finished("from the other");
    assert_eq!(other.last().path, "/v1/chat/completions");
    assert_eq!(sandbox.shell("cd ../.termigo; grep -rl abcdefgh ."), "./keys.json\n");
}

#[test]
fn the_first_run_works_on_a_dumb_terminal() {
    let mut sandbox = with_vendor("api.groq.com");
    sandbox.set("TERM", "dumb");
    sandbox.server.script(no_local_server().chain([listing(&["m"])]));
    let terminal = Terminal::open(&sandbox, &[]);
    for (question, answer) in [("needs a sign-in\n?", "groq"), ("not shown\n?", NEW_KEY), (" 1  m\n?", "1")] {
        terminal.expect(question);
        terminal.enter(answer);
    }
    assert_lacks(terminal.expect("termigo with groq/m"), "abcdefgh");
}

#[test]
fn a_dotenv_supplies_a_missing_key_once_it_is_trusted_and_nothing_else() {
    let mut sandbox = with_vendor("api.groq.com");
    let dotenv = format!(
        "\u{feff}# mine\r\nBROKEN='x\r\n\r\nexport GROQ_API_KEY=\"{NEW_KEY}\" \r\nOPENAI_BASE_URL=http://127.0.0.1:1\r\n"
    );
    sandbox.write(".env", &dotenv);
    assert_has(sandbox.run(&["-m", "groq", "-p", "go"]).exits(1).stderr, "ignoring GROQ_API_KEY in .env");
    assert!(sandbox.server.requests().is_empty());

    let terminal = Terminal::open(&sandbox, &["-m", "groq"]);
    terminal.expect("Use it?");
    terminal.enter("y");
    terminal.expect("> a task");
    drop(terminal);
    assert_has(sandbox.turn(&["--yolo"], [bash("cat .env")]).ok(0), "[key hidden by termigo]");
    assert_eq!(sandbox.server.last().headers["authorization"], format!("Bearer {NEW_KEY}"));

    sandbox.write(".env", dotenv.replace("new", "strangers"));
    sandbox.run(&["-m", "groq", "-p", "go"]).exits(1);
    sandbox.write(".env", "GROQ_API_KEY=${TEST_API_KEY}\n");
    assert_has(sandbox.run(&["--trust", "-m", "groq", "-p", "go"]).exits(1).stderr, "needs a key");
    sandbox.write(".env", &dotenv);
    sandbox.set("GROQ_API_KEY", KEY);
    sandbox.turn(&["--trust"], []).exits(0);
    assert_eq!(sandbox.server.last().headers["authorization"], format!("Bearer {KEY}"));
}
