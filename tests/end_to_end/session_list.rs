//! `termigo sessions`, `/fork`, `/rename`, and the index behind them.

use std::fs;

use crate::support::*;

/// Returns the session's id.
fn talk(sandbox: &Sandbox, flags: &[&str], prompt: &str, answer: &str) -> String {
    sandbox.server.script([bash("echo printed"), say(answer)]);
    let run = sandbox.run(&[flags, &["--output-format", "json", "-p", prompt]].concat()).exits(0);
    // The order of sessions is that of their files' times, which move in ticks.
    std::thread::sleep(std::time::Duration::from_millis(20));
    run.end()["session_id"].as_str().unwrap().into()
}

fn field(sandbox: &Sandbox, arguments: &[&str], name: &str) -> Vec<String> {
    let run = sandbox.run(&[&["sessions", "--json"], arguments].concat()).exits(0);
    run.stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()[name].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_search_finds_words_from_anywhere_in_what_was_said() {
    let mut sandbox = Sandbox::new();
    assert_has(sandbox.run(&["sessions"]).exits(0).stderr, "no session yet");
    let first = talk(&sandbox, &[], "Fix the Parser", "The café opens; 解析器を修正しました");
    sandbox.work = sandbox.home.clone();
    let second = talk(&sandbox, &[], "write\nparsing docs \x1b[2J", "See foo_bar.rs");
    let found = |words: &str| field(&sandbox, &["search", "--", words], "id");
    assert_eq!(found("pars"), [second.clone(), first.clone()]);
    talk(&sandbox, &["-r", &first], "now the lexer", "ok");
    for (words, wanted) in
        [("LEXER parser", &first), ("cafe", &first), ("修正", &first), ("foo_bar.rs", &second), ("\"docs* (", &second)]
    {
        assert_eq!(found(words), [wanted.as_str()], "{words}");
    }
    ["printed", "lexer docs", "AND", "-", "text:docs"]
        .into_iter()
        .for_each(|words| assert!(found(words).is_empty(), "{words}"));
    assert_has(&field(&sandbox, &["search", "修正"], "excerpt")[0], "解析器を修正");
    assert_eq!(field(&sandbox, &["list", "--here"], "id"), [second.as_str()]);
    let run = sandbox.run(&["sessions", "list"]);
    assert_eq!(
        run.stdout,
        format!(
            "{first}  now      ~/work\n  Fix the Parser\n{second}  now      ~/\n  write parsing docs \\u{{1b}}[2J\n"
        )
    );
    assert_has(sandbox.run(&["sessions", "--limit", "1"]).stderr, "1 more; --limit 2");
}

#[test]
fn an_index_that_is_lost_corrupt_stale_or_unwritable_does_not_matter() {
    let sandbox = Sandbox::new();
    let id = talk(&sandbox, &[], "needle", "ok");
    for harm in [
        "true",
        "rm sessions.db",
        "echo garbage >sessions.db",
        "truncate -s 5000 sessions.db",
        "head -c 20000 /dev/urandom | dd of=sessions.db bs=4096 seek=1 conv=notrunc 2>&1",
        "rm sessions.db; mkdir sessions.db",
    ] {
        sandbox.shell(&format!("cd ../.termigo; {harm}"));
        assert_eq!(field(&sandbox, &["search", "needle"], "id"), [id.as_str()], "{harm}");
    }
    sandbox.shell("rmdir ../.termigo/sessions.db");
    field(&sandbox, &["list"], "id");
    sandbox.shell("sed -i s/needle/thread/ ../.termigo/sessions/*/*");
    assert_eq!(field(&sandbox, &["search", "thread"], "title"), ["thread"]);
    assert!(field(&sandbox, &["search", "needle"], "id").is_empty());
}

#[test]
fn show_and_export_give_the_conversation_without_what_was_undone() {
    let sandbox = Sandbox::new();
    sandbox.server.script([say_and_run("Looking.", "echo '```'"), say("**Found** it.")]);
    sandbox.run(&["-p", "two\nlines"]).exits(0);
    let id = talk(&sandbox, &["-c"], "a mistake", "ok");
    sandbox.slash("/undo");
    assert_eq!(
        sandbox.run(&["sessions", "show"]).exits(0).stdout,
        "> two\n> lines\n\nLooking.\n\n* bash echo '```'\n\n**Found** it.\n\n"
    );
    assert_eq!(
        sandbox.run(&["sessions", "export", &id[..5]]).exits(0).stdout,
        format!(
            "# Session {id}\n\n## User\n\n> two\n> lines\n\n## Assistant\n\nLooking.\n\n````\nbash {{\"command\":\"echo '```'\"}}\n````\n\nResult:\n\n````\n```\n````\n\n**Found** it.\n\n"
        )
    );
}

#[test]
fn rm_takes_a_whole_id_spares_an_open_session_and_leaves_no_text_in_the_index() {
    let sandbox = Sandbox::new();
    let (id, other) = (talk(&sandbox, &[], "confidentialword", "ok"), talk(&sandbox, &[], "other", "ok"));
    field(&sandbox, &["list"], "id");
    assert_has(sandbox.run(&["sessions", "rm", &other, &id[..6]]).exits(1).stderr, "give the whole id");
    let open = fs::File::open(sandbox.logs().iter().find(|log| log.ends_with(format!("{id}.jsonl"))).unwrap()).unwrap();
    open.lock().unwrap();
    assert_has(sandbox.run(&["sessions", "rm", &id]).exits(1).stderr, "open in another termigo");
    open.unlock().unwrap();
    sandbox.run(&["sessions", "rm", &id]).exits(0);
    assert_eq!(sandbox.shell("grep -rl confidentialword ../.termigo || true"), "");
    assert_eq!(field(&sandbox, &["list"], "id"), [other]);
}

#[test]
fn a_fork_goes_its_own_way_and_can_undo_what_it_shares() {
    let sandbox = Sandbox::new();
    assert_has(sandbox.run(&["-p", "/fork"]).exits(1).stderr, "nothing to fork");
    let id = talk(&sandbox, &[], "first", "ok");
    sandbox.slash("/rename Parser  work");
    sandbox.turn(&["-c"], [call("write", json!({"path": "a", "content": ""}))]).exits(0);
    let original = fs::read(&sandbox.logs()[0]).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(20));
    assert_has(sandbox.slash("/fork"), &format!("a copy of {id}"));
    assert_has(sandbox.slash("/undo"), "Removed a");
    assert_ne!(talk(&sandbox, &["-c"], "other way", "ok"), id);
    assert_has(sandbox.server.last().raw, "first");
    assert_eq!(field(&sandbox, &["search", "parser"], "title"), ["Fork of Parser work", "Parser work"]);
    assert!(sandbox.logs().iter().any(|log| fs::read(log).unwrap() == original));
}

#[test]
fn resume_searches_the_sessions_of_all_folders() {
    let mut sandbox = Sandbox::new();
    talk(&sandbox, &[], "first task", "about the lexer");
    talk(&sandbox, &[], "second task", "about nothing");
    sandbox.work = sandbox.home.clone();
    let terminal = Terminal::ready(&sandbox, &[]);
    terminal.enter("/resume lexer ");
    assert_lacks(terminal.expect("now in work"), "second task");
    terminal.enter("");
    terminal.finished("about the lexer");
}
