//! An edit's diagnostics, from the real clangd and from servers that fail.

use crate::support::*;

fn with_server(server: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"language_servers": {"clangd": server}}));
    sandbox
}

fn edit(old: &str, new: &str) -> Step {
    call("edit", json!({"path": "my ü.c", "old_text": old, "new_text": new}))
}

#[test]
fn an_edit_carries_the_problems_that_it_brings_and_not_those_from_before() {
    let sandbox = with_server(json!({"command": "echo $$ >../pid; exec clangd", "extensions": [".c"], "wait": 60}));
    sandbox.write("my ü.c", "int old = gone;\r\nint main(void) { return 0; }\r\n");
    let notes = sandbox.turn(&[], [write("notes.txt", "x")]);
    assert!(notes.ok(0) == "Created notes.txt (1 line)." && !sandbox.has("../pid"));

    let steps = [
        edit("return 0", "\nreturn typo"),
        edit("int old", "\n\nint old"),
        edit("typo", "0"),
        write("new.c", "int x = 1;\n"),
    ];
    let run = sandbox.turn(&[], steps).exits(0);
    assert_has(
        run.ok(0),
        "clangd finds 1 new problem, beside 1 from before:\nmy ü.c:3: error: Use of undeclared identifier 'typo'",
    );
    assert_has(run.ok(1), "clangd finds no new problem, beside 2 from before.");
    assert_has(run.ok(2), "clangd finds no new problem, beside 1 from before.");
    assert_has(run.ok(3), "clangd finds no new problem.");
    assert_eq!(run.stderr, "");
    assert!(!is_alive(&sandbox.read("../pid")));
}

#[test]
fn a_server_that_is_silent_missing_or_broken_is_never_taken_for_a_clean_file() {
    for (command, said) in [
        ("sleep 600", "are pending: clangd has not answered in 2 s"),
        ("no-such-server", "unavailable from clangd: its command was not found"),
        ("exit 3", "unavailable from clangd: it ended with exit code 3"),
        (r"printf 'Content-Length: 999999999\r\n\r\n'; sleep 600", "unavailable from clangd: it does not speak"),
    ] {
        let sandbox = with_server(json!({"command": command, "extensions": ["c"], "wait": 2}));
        assert_has(sandbox.ok(write("a.c", "broken")), said);
        assert_eq!(sandbox.read("a.c"), "broken");
    }
}
