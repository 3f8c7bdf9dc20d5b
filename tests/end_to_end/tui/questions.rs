use std::{thread::sleep, time::Duration};

use crate::support::*;

const CHOICES: &str = "n no  c comment";

/// Waits until the question about this command takes keys.
#[track_caller]
fn asked(terminal: &Terminal, command: &str) -> String {
    terminal.until(command, |text| {
        text.contains(&format!("$ {command}"))
            && text.lines().rev().take(2).any(|line| line.trim_end().ends_with("c comment"))
    })
}

#[test]
fn one_key_answers_once_always_no_or_no_with_a_comment() {
    let sandbox = Sandbox::new();
    sandbox.server.script([
        bash("touch a"),
        bash("touch b"),
        bash("touch c"),
        bash("mkdir d"),
        bash("mkdir e"),
        say("over"),
    ]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    asked(&terminal, "touch a");
    terminal.send("\r");
    sleep(Duration::from_millis(200));
    assert!(!sandbox.has("a"), "Enter approves nothing");
    terminal.send("y");
    asked(&terminal, "touch b");
    terminal.send("n");
    asked(&terminal, "touch c");
    terminal.send("c");
    terminal.expect("what to do instead");
    terminal.enter("use a folder");
    assert_has(asked(&terminal, "mkdir d"), "always saves Bash(mkdir:*)");
    terminal.send("a");
    assert_has(terminal.finished("over"), "✗ bash touch b · not run");
    assert_eq!(sandbox.shell("ls"), "a\nd\ne\n");
    assert_has(sandbox.server.last().raw, "says: use a folder");
    assert_eq!(sandbox.run(&["config", "grants"]).stdout, "Bash(mkdir:*)\n");
}

#[test]
fn the_whole_command_and_every_choice_show_at_twenty_columns() {
    let sandbox = Sandbox::new();
    let command = format!("touch {}\nmkdir 表{}", "a-long-name ".repeat(30), "x".repeat(100));
    sandbox.server.script([bash(&command)]);
    let text = Terminal::sized(&sandbox, &["go"], 20, 8).expect("c comment");
    let squeezed: String = text.split_whitespace().collect();
    assert_has(&squeezed, &command.replace('\n', ">").split_whitespace().collect::<String>());
    assert!(text.ends_with("y once  a always\nn no  c comment"), "{text}");
}

#[test]
fn an_approval_shows_the_whole_diff_and_a_change_made_meanwhile_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "old\n");
    let content: String = (0..60).map(|number| format!("new {number}\n")).collect();
    sandbox.server.script([call("write", json!({"path": "f", "content": content})), say("over")]);
    let terminal = Terminal::open(&sandbox, &["--approval", "ask", "go"]);
    let shown: String = content.lines().map(|line| format!("+ {line}\n")).collect();
    assert_has(terminal.expect(CHOICES), &format!("- old\n{shown}"));
    sandbox.write("f", "the user's\n");
    terminal.send("y");
    terminal.finished("over");
    assert_eq!(sandbox.read("f"), "the user's\n");
}

#[test]
fn typing_that_runs_into_a_question_stays_in_the_draft() {
    let sandbox = Sandbox::new();
    let (step, release) = held(bash("touch a"));
    sandbox.server.script([step, say("over")]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    terminal.expect("type to steer");
    terminal.send("s");
    release();
    for key in "ayyaya".chars() {
        sleep(Duration::from_millis(300));
        terminal.send(&key.to_string());
    }
    terminal.expect("> sayyaya");
    // After a pause, the next word starts with a letter that would approve.
    for (keys, draft) in [(["y", "o"], "> sayyayayo"), (["a", ""], "> sayyayayoa")] {
        asked(&terminal, "touch a");
        keys.iter().for_each(|key| (terminal.send(key), sleep(Duration::from_millis(100))).1);
        terminal.expect(draft);
    }
    asked(&terminal, "touch a");
    terminal.paste("y");
    terminal.expect("> sayyayayoay");
    assert_has(asked(&terminal, "touch a"), "Alt+a always");
    assert!(!sandbox.has("a"));
    terminal.send("\x1ba");
    terminal.until("the draft", |text| text.contains("over") && text.ends_with("> sayyayayoay"));
    assert!(sandbox.has("a"));
}

#[test]
fn typing_on_after_a_steering_message_answers_nothing() {
    let sandbox = Sandbox::new();
    let (step, release) = held(bash("touch a"));
    sandbox.server.script([step]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    terminal.expect("type to steer");
    terminal.send("wait");
    release();
    terminal.expect("pause typing");
    terminal.enter("");
    sleep(Duration::from_millis(500));
    terminal.send("y");
    terminal.expect("> y");
    asked(&terminal, "touch a");
    terminal.enter("");
    terminal.expect("next step: y");
    assert!(!sandbox.has("a"));
}

#[test]
fn a_word_typed_at_an_approval_answers_only_if_it_means_to() {
    let sandbox = Sandbox::new();
    sandbox.server.script([bash("touch a"), bash("touch b"), say("over")]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    for (command, word) in [("touch a", "abort"), ("touch a", "no, not that"), ("touch b", "yes")] {
        asked(&terminal, command);
        word.chars().for_each(|key| (terminal.send(&key.to_string()), sleep(Duration::from_millis(40))).1);
        terminal.enter("");
        terminal.expect(word);
    }
    terminal.finished("over");
    assert_eq!((sandbox.shell("ls").as_str(), sandbox.run(&["config", "grants"]).stdout.as_str()), ("b\n", ""));
    ["says: not that", "abort"].iter().for_each(|text| assert_has(sandbox.server.last().raw, text));
}

#[test]
fn an_approval_shows_no_key_and_yields_to_a_read_only_mode() {
    let sandbox = Sandbox::new();
    sandbox.server.script([bash(&format!("sh -c 'touch a' {KEY}")), say("over")]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    asked(&terminal, "sh -c");
    terminal.enter("/explore");
    terminal.expect("mode: explore");
    asked(&terminal, "sh -c");
    terminal.send("y");
    assert_lacks(terminal.finished("over"), KEY);
    assert!(!sandbox.has("a"));
}

#[test]
fn a_word_from_an_input_method_answers_nothing() {
    let sandbox = Sandbox::new();
    sandbox.server.script([bash("touch a")]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    asked(&terminal, "touch a");
    terminal.send("also ");
    terminal.expect("> also");
    assert!(!sandbox.has("a"));
}

#[test]
fn a_key_typed_before_a_slow_link_showed_the_question_answers_nothing() {
    let sandbox = Sandbox::new();
    let (step, release) = held(bash("touch a"));
    sandbox.server.script([step]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    terminal.expect("type to steer");
    terminal.stall();
    release();
    wait_until("the question is sent", || terminal.written().contains("touch a"));
    sleep(Duration::from_secs(4));
    terminal.send("y");
    sleep(Duration::from_millis(600));
    terminal.catch_up();
    terminal.expect("> y");
    asked(&terminal, "touch a");
    assert!(!sandbox.has("a"));
}

#[test]
fn the_rest_of_a_yes_is_not_sent_to_the_model() {
    let sandbox = Sandbox::new();
    let (step, release) = held(say("over"));
    sandbox.server.script([bash("touch a"), step]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    asked(&terminal, "touch a");
    terminal.send("y");
    terminal.expect("type to steer");
    terminal.send("es");
    terminal.expect("> es");
    terminal.enter("");
    terminal.expect("type to steer");
    release();
    terminal.finished("over");
    assert_eq!(sandbox.server.requests().len(), 2);
}

#[test]
fn the_models_question_takes_a_number_or_text_and_esc_stops_the_turn() {
    let sandbox = Sandbox::new();
    let ask = |text: &str| call("ask_user", json!({"question": text, "options": ["red", "blue"]}));
    sandbox.server.script([ask("First?"), ask("Second?"), ask("Third?")]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    for (question, keys) in [("First?", "2"), ("Second?", "a mix\r"), ("Third?", ESC)] {
        terminal.until(question, |text| {
            text.contains(&format!("{question}\n  1 red\n  2 blue")) && text.ends_with("type an answer")
        });
        terminal.send(keys);
    }
    terminal.finished("Stopped.");
    ["answers: blue", "answers: a mix"].iter().for_each(|answer| assert_has(sandbox.server.last().raw, answer));
}

#[test]
fn trust_is_asked_once_with_the_settings_shown() {
    let sandbox = Sandbox::new();
    sandbox.write(".termigo/config.json", r#"{"approval": "all"}"#);
    let terminal = Terminal::open(&sandbox, &[]);
    assert_has(terminal.expect("Trust them?"), r#"{"approval": "all"}"#);
    terminal.enter("y");
    terminal.expect("> a task");
    sandbox.turn(&[], [bash("touch a")]).ok(0);
}
