use super::{prompts, sent};
use crate::support::*;

#[test]
fn readline_keys_edit_the_draft() {
    let sandbox = Sandbox::new();
    let terminal = Terminal::ready(&sandbox, &[]);
    for (keys, wanted) in [
        ("world\x01hello \x05!", "hello world!"),
        ("one two three\x17\x17\x19\x19", "one two threetwo three"),
        ("one two three\x1bb\x1bb\x0b", "one "),
        ("one two\x1bb\x15\x1bd3", "3"),
        ("a/b/c\x1b\x7fd", "a/b/d"),
        ("hlelo\x02\x02\x02\x14", "hello"),
        ("abc\x1b[H\x1b[3~\x04\x1b[Fd", "cd"),
        ("keep this\x15\x1f", "keep this"),
        ("e\u{301}表👨‍👩‍👧x\x02\x7f\x7f\x7f", "x"),
        ("one\x1b\rtwo\nthree\\\rfour", "one\ntwo\nthree\nfour"),
        ("first\nsecond\x1b[A!\x1b[B?", "first!\nsecond?"),
    ] {
        assert_eq!(sent(&sandbox, &terminal, keys), wanted, "{keys:?}");
    }
}

#[test]
fn vi_keys_edit_the_draft() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"keymap": "vi"}));
    let terminal = Terminal::ready(&sandbox, &[]);
    for (keys, wanted) in [
        ("one two three\x1b0dw", "two three"),
        ("one two three\x1bbbcwsix\x1bw.", "one six six"),
        ("a b c d\x1b02xA!", "b c d!"),
        ("f(x, y) z\x1b0dt)", ") z"),
        ("one two\x1b0yeP$rX~", "oneone twx"),
        ("one\ntwo\x1bkddp", "two\none"),
        ("one two three\x1bFwdaw", "one three"),
        ("one two\x1bdbu0ciwsix", "six two"),
        ("one\x1botwo\x1bggJI>", ">one two"),
    ] {
        assert_eq!(sent(&sandbox, &terminal, keys), wanted, "{keys:?}");
    }
}

#[test]
fn any_keys_in_either_keymap_leave_it_running() {
    let pieces = [
        "a",
        " ",
        "表",
        "e\u{301}",
        "👨‍👩‍👧",
        "\n",
        "\x1b",
        "\x7f",
        "\x17",
        "\x15",
        "\x0b",
        "\x19",
        "\x14",
        "\x1f",
        "\x01",
        UP,
        DOWN,
        LEFT,
        "\x1b[C",
        "\x1b[",
        "\x1b[<0;0;0M",
        "\x1b[200~1\r2\r3\r4\r5\r6\r7\x1b[201~",
        "d",
        "c",
        "y",
        "w",
        "b",
        "e",
        "x",
        "p",
        "P",
        "u",
        "3",
        "0",
        "$",
        "f",
        "t",
        "T",
        ";",
        "i",
        "o",
        "O",
        "J",
        "G",
        "g",
        "r",
        "~",
        ".",
        "@",
        "\t",
    ];
    for keymap in ["emacs", "vi"] {
        let sandbox = Sandbox::new();
        sandbox.configure(json!({"keymap": keymap}));
        let terminal = Terminal::ready(&sandbox, &[]);
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..40 {
            // The space ends a sequence that was cut off, and Ctrl+C starts afresh.
            terminal.send(&((0..150).map(|_| random.choice(pieces).unwrap()).collect::<String>() + "zz \x03"));
        }
        terminal.send("still here");
        terminal.expect("still here");
    }
}

#[test]
fn the_cursor_stands_after_wide_and_combining_characters() {
    let sandbox = Sandbox::new();
    let terminal = Terminal::ready(&sandbox, &[]);
    let mut typed = "> ".to_owned();
    for piece in ["表", "e", "\u{301}", "😀", "⚠\u{fe0f}", "x"] {
        terminal.send(piece);
        typed += piece;
        terminal.expect_cursor_after(&typed);
    }
    terminal.send(&LEFT.repeat(3));
    terminal.expect_cursor_after("> 表e\u{301}");
}

#[test]
fn a_paste_is_never_sent_by_itself_and_a_large_one_is_folded() {
    let sandbox = Sandbox::new();
    let terminal = Terminal::ready(&sandbox, &[]);
    terminal.paste("one\ntwo\n");
    terminal.expect("> one\n  two");
    let large: String = (0..5000).map(|number| format!("line {number}\n")).collect();
    terminal.paste(&large);
    terminal.paste(&large);
    terminal.expect("[pasted 5000 lines][pasted 5000 lines]");
    assert!(sandbox.server.requests().is_empty());
    assert_eq!(sent(&sandbox, &terminal, "\x7fend"), format!("one\ntwo\n{large}end"));
    assert_lacks(terminal.text(), "line 20");

    terminal.paste(&format!("!touch hidden\n{large}"));
    sent(&sandbox, &terminal, "");
    terminal.send("/queue ");
    terminal.paste(&format!("!touch hidden\n{large}"));
    sent(&sandbox, &terminal, "");
    assert!(!sandbox.has("hidden"));
    terminal.paste(&"x".repeat(5 << 20));
    terminal.finished("larger than 4 MiB");
}

#[test]
fn a_long_draft_shows_the_rows_around_the_cursor() {
    let sandbox = Sandbox::new();
    let terminal = Terminal::ready(&sandbox, &[]);
    let draft: String = (0..3000).map(|number| format!("w{number} ")).collect();
    terminal.send(&draft);
    terminal.expect("w2999");
    assert!(terminal.written_during(|| terminal.send("x")).len() < 200);
    terminal.send("\x01");
    assert_lacks(terminal.expect("> w0 w1 "), "w2999");
    assert_eq!(sent(&sandbox, &terminal, ""), draft + "x");
}

#[test]
fn history_lasts_can_be_searched_and_holds_no_key() {
    let sandbox = Sandbox::new();
    let terminal = Terminal::ready(&sandbox, &[]);
    for prompt in ["deploy the site", "two\nlines", &format!("my key is {KEY}")] {
        sent(&sandbox, &terminal, prompt);
    }
    terminal.send("never sent\x03\x03");
    terminal.expect("exit 130");
    drop(terminal);
    assert_lacks(sandbox.read("../.termigo/history.jsonl"), KEY);

    let terminal = Terminal::ready(&sandbox, &[]);
    terminal.send(&format!("draft{UP}"));
    terminal.expect("> never sent");
    terminal.send(&format!("!{UP}{DOWN}"));
    terminal.expect("> never sent!");
    terminal.send(&UP.repeat(2));
    terminal.expect("> two\n  lines");
    assert_eq!(sent(&sandbox, &terminal, &DOWN.repeat(3)), "draft");
    terminal.send("\x12dplsite");
    terminal.expect("› deploy the site");
    assert_eq!(sent(&sandbox, &terminal, "\r again"), "deploy the site again");
}

#[test]
fn the_draft_goes_to_the_users_editor_and_survives_its_failure() {
    let mut sandbox = Sandbox::new();
    sandbox.write("../edit", r#"stty -a | grep -q -- -icanon && exit 9; grep -q fail "$2" && exit 1; printf '%s, %s\r\n' "$(cat "$2")" "$1" >"$2""#);
    sandbox.set("EDITOR", "sh ../edit edited");
    let terminal = Terminal::ready(&sandbox, &[]);
    terminal.send("draft\x07");
    terminal.expect("> draft, edited");
    terminal.send(" fail\x18\x05");
    terminal.until("the failure", |text| text.contains("failed") && text.ends_with("fail"));
    assert_eq!(sent(&sandbox, &terminal, ""), "draft, edited fail");
}

#[test]
fn commands_their_arguments_and_paths_are_completed() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"permissions": {"deny": ["Read(private/**)"]}}));
    [
        ("src/net/retry.rs", "RETRY"),
        ("my notes/to do.txt", "NOTES"),
        (".gitignore", "built"),
        ("built/retry.rs", ""),
        ("private/retry.rs", ""),
    ]
    .iter()
    .for_each(|(name, content)| sandbox.write(name, content));
    let terminal = Terminal::ready(&sandbox, &[]);
    terminal.send("/apr");
    terminal.expect("› /approval  what runs unasked");
    terminal.send("\t");
    terminal.expect("› edits");
    terminal.send("as\t");
    terminal.expect_cursor_after("> /approval ask ");
    terminal.enter("");
    terminal.finished("approval: ask");
    terminal.send("/expl");
    terminal.expect("› /explore");
    terminal.enter("");
    terminal.finished("mode: explore");

    terminal.send("see @rtry");
    let menu = terminal.expect("› src/net/retry.rs");
    assert!(!menu.contains("built/") && !menu.contains("private/"), "{menu}");
    terminal.send("\r@todo");
    terminal.expect("› my notes/to do.txt");
    sent(&sandbox, &terminal, "\t");
    let prompt = prompts(&sandbox).concat();
    ["RETRY", "NOTES", "see @src/net/retry.rs @\"my notes/to do.txt\""]
        .iter()
        .for_each(|part| assert_has(&prompt, part));
}

#[test]
fn a_command_after_an_exclamation_mark_runs_unasked_and_is_shared() {
    let sandbox = Sandbox::new();
    let terminal = Terminal::ready(&sandbox, &["--approval", "ask"]);
    terminal.enter("!touch made; echo out$((6*7))$TEST_API_KEY; false");
    terminal.finished("out42\n[exit code 1]");
    assert!(sandbox.has("made") && sandbox.server.requests().is_empty());
    assert_has(sent(&sandbox, &terminal, "why?"), "out42");

    sandbox.server.script([say("ok")]);
    sandbox.run(&["-p", "!touch scripted"]).exits(0);
    assert!(!sandbox.has("scripted"));
}
