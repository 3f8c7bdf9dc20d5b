//! Config files and `termigo config`.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const FILE: &str = "../.termigo/config.json";

fn config(sandbox: &Sandbox, words: &[&str]) -> Run {
    sandbox.run(&[&["config"], words].concat())
}

#[test]
fn a_file_loads_as_people_save_it() {
    let sandbox = Sandbox::new();
    let text = format!(
        "// mine\n{{\n\n  \"Model\": \"Lab/m\", /* why */\n  \"approval\": \"ALL\",\n  \"providers\": {{\"Lab\": {{\"base_url\": \"{}\",}},}},\n}}\n",
        sandbox.server.url
    );
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(), utf16] {
        sandbox.write(FILE, bytes);
        sandbox.turn(&[], [bash("touch a")]).exits(0).ok(0);
    }
    for empty in ["", "\n// nothing yet\n"] {
        sandbox.write(FILE, empty);
        assert_eq!(config(&sandbox, &["get"]).exits(0).stdout, "{}\n");
    }
}

#[test]
fn a_mistake_names_the_file_the_line_and_the_key_but_no_secret() {
    let cases = [
        ("{\n\"model\": \"a/b\",\n\"aproval\": \"ask\"\n}", "config.json:3: aproval: unknown setting"),
        ("{\n\"approval\": \"sometimes\"}", "config.json:2: approval: \"sometimes\" is not one of ask, edits"),
        (
            "{\"providers\": {\"lab\": {\n\n\"context_window\": \"sk-secret\"}}}",
            "config.json:3: providers.lab.context_window: found text, expected a whole number",
        ),
        (
            "{\"permissions\": {\"deny\": [\n\"Read(a)\",\n\"Bash(rm\"]}}",
            "config.json:3: permissions.deny[1]: \"Bash(rm\" is not a rule",
        ),
        ("{\"permissions\": {\"deny\": [],\n\"deny\": []}}", "config.json:2: permissions.deny: given twice"),
        (
            "{\"providers\": {\"lab\": {\"api_key\": \"sk-secret\"}}}",
            "config.json:1: providers.lab.api_key: keys do not go in config",
        ),
        ("{\"providers\": {\"lab\": {\"api_key_env\": \"sk-secret\"}}}", "not the key itself"),
        ("{\"providers\": {\"lab\": {\"base_url\": \"https://me:sk-secret@host\"}}}", "cannot hold a password"),
        ("{\n\"model\": \"a\n}", "config.json:2: not valid JSON"),
        ("[]", "config.json:1: expected an object"),
    ];
    let sandbox = Sandbox::new();
    for (text, message) in cases {
        sandbox.write(FILE, text);
        let stderr = sandbox.run(&["-p", "go"]).exits(1).stderr;
        assert_has(&stderr, message);
        assert_lacks(&stderr, "sk-secret");
    }
}

#[test]
fn settings_are_changed_without_losing_comments() {
    let sandbox = Sandbox::new();
    sandbox.write(FILE, "{\n  // keep me\n  \"model\": \"a/b\",\n  \"typo\": 1\n}\n");
    let changes: [&[&str]; 7] = [
        &["unset", "typo"],
        &["set", "model", "42"],
        &["set", "providers.lab.context_window", "8192"],
        &["set", "providers.lab.base_url", "http://pi:8080/v1"],
        &["add", "permissions.allow", "Bash(make:*)"],
        &["add", "permissions.allow", "Bash(ls)"],
        &["remove", "permissions.allow", "Bash(ls)"],
    ];
    changes.iter().for_each(|words| drop(config(&sandbox, words).exits(0)));
    let expected = json!({"model": "42", "providers": {"lab": {"context_window": 8192, "base_url": "http://pi:8080/v1"}}, "permissions": {"allow": ["Bash(make:*)"]}});
    assert_eq!(serde_json::from_str::<Value>(&config(&sandbox, &["get"]).stdout).unwrap(), expected);
    assert_eq!(config(&sandbox, &["get", "model"]).stdout, "42\n");

    let before = sandbox.read(FILE);
    assert_has(&before, "// keep me");
    for words in [
        ["set", "approval", "never"],
        ["set", "modle", "x"],
        ["add", "permissions.deny", "Bash("],
        ["add", "model", "x"],
    ] {
        config(&sandbox, &words).exits(1);
    }
    assert_eq!(sandbox.read(FILE), before);
}

#[test]
fn a_stored_key_is_private_is_used_and_is_never_exported() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    let headers = json!({"x-token": "literal-secret", "x-other": "${HOME}"});
    sandbox.configure(
        json!({"model": "lab/m", "providers": {"lab": {"base_url": sandbox.server.url, "headers": headers}}}),
    );
    sandbox.run_with_input(&["config", "set-key", "lab"], "stored-key-0123456789\r\n").exits(0);
    assert_eq!(sandbox.path("../.termigo/keys.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.turn(&[], []).exits(0);
    assert_eq!(sandbox.server.last().headers["authorization"], "Bearer stored-key-0123456789");

    let exported = config(&sandbox, &["export"]).exits(0);
    ["stored-key", "literal-secret"].iter().for_each(|secret| assert_lacks(&exported.stdout, secret));
    assert_has(&exported.stderr, "providers.lab.headers.x-token");
    other.run_with_input(&["config", "import", "-"], exported.stdout).exits(0);
    assert_eq!(config(&other, &["get", "providers.lab.headers.x-other"]).stdout, "${HOME}\n");
    assert_eq!(config(&other, &["get", "providers.chat.protocol"]).stdout, "chat\n");

    config(&sandbox, &["unset-key", "lab"]).exits(0);
    sandbox.turn(&[], []);
    assert!(!sandbox.server.last().headers.contains_key("authorization"));
}

#[test]
fn a_key_is_typed_unseen() {
    let sandbox = Sandbox::new();
    let terminal = Terminal::open(&sandbox, &["config", "set-key", "groq"]);
    terminal.expect("Key for groq:");
    terminal.enter("typed-secret-key");
    assert_lacks(terminal.expect("exit 0"), "typed-secret");
    assert_has(sandbox.read("../.termigo/keys.json"), "typed-secret-key");
}

#[test]
fn a_key_in_an_address_or_beside_a_variable_is_not_exported() {
    let sandbox = Sandbox::new();
    let address = format!("{}/v1/chat/completions?key=SECRET-0123456789", sandbox.server.url);
    sandbox.configure(json!({"providers": {"chat": {"base_url": address, "headers": {"a": "SECRET-1 ${HOME}", "b": "Bearer ${HOME}"}}}}));
    let exported = config(&sandbox, &["export"]).exits(0).stdout;
    assert!(exported.contains("Bearer ${HOME}") && !exported.contains("SECRET"), "{exported}");
    sandbox.turn(&[], []).exits(0);
    assert_eq!(sandbox.server.last().path, "/v1/chat/completions?key=SECRET-0123456789");
}

#[test]
fn keys_that_are_stored_at_the_same_time_are_all_kept() {
    let sandbox = Sandbox::new();
    let names = ["openai", "anthropic", "gemini", "groq", "xai", "mistral"];
    std::thread::scope(|threads| {
        for name in names {
            let sandbox = &sandbox;
            threads.spawn(move || sandbox.run_with_input(&["config", "set-key", name], KEY).exits(0));
        }
    });
    names.iter().for_each(|name| assert_has(sandbox.read("../.termigo/keys.json"), name));
}

#[test]
fn a_key_with_a_quote_in_it_stays_out_of_the_log() {
    let mut sandbox = Sandbox::new();
    sandbox.set("TEST_API_KEY", r#"sk-with"quote\and-more"#);
    sandbox.turn(&[], [say(r#"It is sk-with"quote\and-more."#)]).exits(0);
    assert_lacks(std::fs::read_to_string(&sandbox.logs()[0]).unwrap(), "and-more");
}

#[test]
fn what_would_be_lost_in_reading_or_changing_a_file_is_an_error() {
    let twice = br#"{"hooks": {"PreToolUse": [{"command": "exit 2"}], "PreToolUse": []}}"#.as_slice();
    let latin = b"{\"permissions\": {\"deny\": [\"Read(caf\xe9/**)\"]}}".as_slice();
    for (name, bytes, cause) in
        [("hooks/a.json", twice, "given twice"), ("config.json", latin, "save the file as UTF-8")]
    {
        let sandbox = Sandbox::new();
        sandbox.write(&format!("../.termigo/{name}"), bytes);
        assert_has(sandbox.run(&["-p", "go"]).exits(1).stderr, cause);
    }
    let (sandbox, commented) = (Sandbox::new(), b"// caf\xe9\n{}");
    sandbox.write("../.termigo/config.json", commented);
    sandbox.run(&["config", "get"]).exits(0);
    assert_has(sandbox.run(&["config", "set", "max_turns", "9"]).exits(1).stderr, "save it as UTF-8");
    assert_eq!(sandbox.bytes("../.termigo/config.json"), commented);
}

#[test]
fn a_file_whose_name_is_a_little_off_is_named() {
    let sandbox = Sandbox::new();
    for name in [".termigo/MEMORY.md", "../.termigo/hooks.json", "../.termigo/mcp.json.txt", "../.termigo/config.jsonc"]
    {
        sandbox.write(name, "{}");
    }
    sandbox.write(".termigo/tools/script", "");
    let notices = Vec::from_iter(sandbox.turn(&[], []).events("notice").iter().map(|it| it["message"].to_string()));
    ["to memory.md", "to hooks/hooks.json", "to mcp.json"].iter().for_each(|name| assert_has(notices.concat(), name));
    assert_eq!(notices.len(), 3);
}

#[test]
fn keys_and_memory_load_as_people_save_them() {
    let mut sandbox = Sandbox::new();
    sandbox.variables.clear();
    sandbox.write("../.termigo/keys.json", format!("// mine\r\n{{\"CHAT\": \" {KEY}\\n\",}}"));
    sandbox.write(".termigo/memory.md", "# Notes\r- The port is 81.\r- The host is pi.\r");
    sandbox.turn(&[], []).exits(0);
    assert_eq!(sandbox.server.last().headers["authorization"], format!("Bearer {KEY}"));
    assert_has(sandbox.server.last().raw, "Notes: The port is 81.");
    sandbox.slash("/memory forget 1");
    assert_eq!(sandbox.read(".termigo/memory.md"), "# Notes\r- The host is pi.\r");
}
