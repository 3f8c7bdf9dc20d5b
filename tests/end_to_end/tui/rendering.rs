use std::time::Duration;

use crate::support::*;

const DOCUMENT: &str = "# Title

Some **bold** words, `code`, __init__.py and Vec<T> that wrap at a word; see [the docs](https://example.com/a/long/path/that/no/phone/has/room/for).

1. An item that is too long for one row of a phone
   - 日本語の文には空白がありませんが、正しく折り返されます。
1. Second

> A quote that is also too long for one single row.

```python
def mean(values):  # a line of code that is longer than the screen

    return 1
```

| Name | Size |
|---|--:|
| 表.rs | 1200 |
| é.rs | 5 |

| File | Purpose |
|---|---|
| parser.rs | reads each key and reports the first mistake |
| main.rs | starts |

[1]: https://example.com/source
";

const ON_A_PHONE: &str = "> go

Title

Some bold words, code, __init__.py and
Vec<T> that wrap at a word; see the docs
(https://example.com/a/long/path/that/no/phone/has/room/for).

1. An item that is too long for one row of a
   phone
   • 日本語の文には空白がありませんが、正し
     く折り返されます。
2. Second

│ A quote that is also too long for one
│ single row.

╭─ python
def mean(values):  # a line of code that is longer than the screen

    return 1
╰─

Name   Size
───────────
表.rs  1200
é.rs      5

File: parser.rs
Purpose: reads each key and reports the
  first mistake

File: main.rs
Purpose: starts

[1]: https://example.com/source

chat/test · build · 1.0k tok
>";

#[test]
fn markdown_looks_the_same_whether_it_comes_at_once_or_in_pieces() {
    for (size, pause) in [(10_000, 0), (1, 4), (7, 40)] {
        let sandbox = Sandbox::new();
        sandbox.server.script([say_slowly(DOCUMENT, size, Duration::from_millis(pause))]);
        let text = Terminal::open(&sandbox, &["go"]).finished("source");
        assert_eq!(text.split_once("\n\n").unwrap().1, ON_A_PHONE, "in pieces of {size}");
    }
}

#[test]
fn what_only_looks_like_markdown_keeps_every_character() {
    let lines = [
        r"C:\Users\me\.config and \\server\share match ^\d+\.\d+$",
        "*args and **kwargs, glob src/**/*.rs",
        "2*3*4 and a_b_c",
        "2019. one\n2024. two",
    ];
    let sandbox = Sandbox::new();
    let table = "| command | effect |\n|-|-|\n| `ls | wc` | counts the files |";
    sandbox.server.script([say_slowly(
        &format!("{}\n\n{table}\n\nover", lines.join("\n\n")),
        3,
        Duration::from_millis(5),
    )]);
    let text = Terminal::sized(&sandbox, &["go"], 80, 24).finished("over");
    lines.iter().chain(&["wc` | counts the files"]).for_each(|line| assert_has(&text, line));
}

#[test]
fn a_wide_terminal_gets_the_table_in_columns() {
    let sandbox = Sandbox::new();
    sandbox.server.script([say(DOCUMENT)]);
    assert_has(Terminal::sized(&sandbox, &["go"], 120, 40).finished("source"), "\nmain.rs    starts\n");
}

/// Numbered words in random Markdown.
fn numbered_words(seed: u64, count: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let separators = [
        "\n\n", "\n- ", "\n  1. ", "`\n", "\n    ", "\\.", "\n\n> ", "\n\n## ", " **", "** ", " `", "` ", "\n```\n",
        " 表 ", " | ",
    ];
    let separator =
        |random: &mut fastrand::Rng| if random.usize(..5) == 0 { random.choice(separators).unwrap() } else { " " };
    (0..count).map(|number| format!("{}w{number}x", separator(&mut random))).collect::<String>() + "\n\nthe end"
}

#[test]
fn resizing_while_an_answer_streams_neither_repeats_nor_drops_a_word() {
    for seed in 0..4 {
        let sandbox = Sandbox::new();
        sandbox.server.script([say_slowly(&numbered_words(seed, 400), 8, Duration::from_millis(8))]);
        let terminal = Terminal::open(&sandbox, &["go"]);
        for (word, columns, rows) in [(50, 44, 12), (120, 44, 30), (200, 90, 30), (280, 90, 14)] {
            terminal.expect(&format!("w{word}x"));
            terminal.resize(columns, rows);
        }
        let text = terminal.finished("the end");
        let words: Vec<usize> = text.split('w').filter_map(|rest| rest.split_once('x')?.0.parse().ok()).collect();
        assert_eq!(words, (0..400).collect::<Vec<_>>(), "seed {seed}:\n{text}");
        assert_eq!(text.matches("chat/test").count(), 1, "{text}");
    }
}

#[test]
fn a_narrower_screen_leaves_one_prompt_and_the_whole_conversation() {
    let sandbox = Sandbox::new();
    sandbox.server.script([say(&"row\n".repeat(30))]);
    let terminal = Terminal::sized(&sandbox, &["go"], 100, 20);
    terminal.finished("row");
    terminal.send(&"word ".repeat(15));
    terminal.expect(&"word ".repeat(14));
    terminal.resize(22, 20);
    let text = terminal.expect("\n  word word word");
    assert_eq!(["row", "word", "build"].map(|word| text.matches(word).count()), [30, 15, 1], "{text}");
}

#[test]
fn waiting_and_a_change_of_height_write_nothing() {
    let sandbox = Sandbox::new();
    let (step, release) = held(bash("touch a"));
    sandbox.server.script([say(DOCUMENT), step]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    let toggle_keyboard = || [10, 20, 12, 30].into_iter().for_each(|rows| terminal.resize(44, rows));
    terminal.finished("source");
    assert_eq!(terminal.written_during(toggle_keyboard), "");
    terminal.enter("more");
    terminal.expect("> type to steer");
    assert_eq!(terminal.written_during(toggle_keyboard), "");
    release();
    terminal.expect("c comment");
    assert_eq!(terminal.written_during(toggle_keyboard).replace("\x1b[5n", ""), "");
    let forbidden = ["\x1b[3J", "\x1b[2J", "\x1b[?1049", "\x1b[?47", "\x1b[?100"];
    forbidden.iter().for_each(|sequence| assert_lacks(terminal.written(), sequence));
}

#[test]
fn a_streamed_answer_is_not_redrawn_as_it_grows() {
    let section = "## Step\n\nThe **parser** reads `config.toml` once, checks every key, and reports the line of the first mistake.\n\n- one\n- two\n\n```rust\nlet value = parse(1)?;\n```\n\n";
    let answer = section.repeat(20) + "the end";
    let sandbox = Sandbox::new();
    sandbox.server.script([say_slowly(&answer, 8, Duration::from_millis(2))]);
    let terminal = Terminal::ready(&sandbox, &[]);
    let written = terminal.written_during(|| {
        terminal.enter("go");
        terminal.finished("the end");
    });
    assert!(written.len() < answer.len() * 5 / 2, "{} bytes for {}", written.len(), answer.len());
}

#[test]
fn a_tool_call_is_one_line_and_shows_its_last_lines_while_it_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("f.py", "def f():\n    return 1\n");
    sandbox.server.script([
        call("read", json!({"path": "f.py"})),
        call("edit", json!({"path": "f.py", "old_text": "1", "new_text": "2"})),
        bash("seq 9; until [ -e go ]; do sleep .05; done"),
        bash("echo broken; exit 3"),
        say("over"),
    ]);
    let terminal = Terminal::open(&sandbox, &["--yolo", "go"]);
    terminal.expect("…\n  6\n  7\n  8\n  9\n");
    sandbox.write("go", "");
    let lines = "✓ read f.py · 2 lines\n✓ edit f.py · +1 -1\n  - return 1\n  + return 2\n\
        ✓ bash seq 9; until [ -e go ]; do… · 9 lines\n✗ bash echo broken; exit 3 · exit 3\n  broken\n\nover";
    assert_has(terminal.finished("over"), lines);
}

#[test]
fn control_sequences_from_anywhere_are_shown_and_never_sent() {
    const EVIL: &str = "\x1b]52;c;ZXZpbA==\x07\x1b[3J\u{9b}2J\u{202e}";
    let sandbox = Sandbox::new();
    sandbox.write(&format!("name{EVIL}"), EVIL);
    sandbox.server.script([
        call("write", json!({"path": format!("new{EVIL}"), "content": EVIL})),
        call("ask_user", json!({"question": EVIL, "options": [EVIL]})),
        say(&format!("{EVIL} &#27;[3J [link](<{EVIL}>)\n```{EVIL}\n{EVIL}\n```\nover")),
    ]);
    let terminal = Terminal::open(&sandbox, &["--approval", "ask", "go"]);
    terminal.expect("c comment");
    terminal.send("y");
    terminal.expect("press a number");
    terminal.send("1");
    terminal.finished("over");
    terminal.enter("!cat name*; echo; echo shown$?");
    terminal.finished("shown0");
    terminal.enter("/diff");
    terminal.finished("> /diff\nnew");
    terminal.send("@name");
    terminal.expect("› ");
    terminal.paste(EVIL);
    assert_has(terminal.expect("> @name\\u{1b}"), "\\u{202e}");
    assert_eq!(terminal.clipboard(), "");
    ["\x1b]", "\x07", "\x1b[3J", "\u{9b}", "\u{202e}"]
        .iter()
        .for_each(|sequence| assert_lacks(terminal.written(), sequence));
}

fn has_colour(written: &str) -> bool {
    written.split("\x1b[").skip(1).any(|rest| {
        rest.starts_with("38;5;")
            || (rest.starts_with('3') && rest.as_bytes().get(2) == Some(&b'm') && rest.as_bytes()[1].is_ascii_digit())
    })
}

#[test]
fn a_theme_is_kept_and_no_color_outranks_it() {
    let mut sandbox = Sandbox::new();
    let terminal = Terminal::ready(&sandbox, &[]);
    assert!(has_colour(&terminal.written()) && !terminal.written().contains("38;5;"));
    terminal.enter("/theme light");
    terminal.finished("theme: light");
    drop(terminal);
    assert_has(Terminal::ready(&sandbox, &[]).written(), "\x1b[38;5;25m");
    sandbox.set("NO_COLOR", "1");
    sandbox.server.script([say(DOCUMENT)]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    terminal.finished("source");
    assert!(!has_colour(&terminal.written()));
}

#[test]
fn every_size_works_even_none() {
    for (columns, rows) in [(0, 0), (20, 10), (4, 4)] {
        let sandbox = Sandbox::new();
        sandbox.server.script([bash("touch a"), say(DOCUMENT)]);
        let terminal = Terminal::sized(&sandbox, &["go"], columns, rows);
        terminal.until("the choices", |text| text.lines().any(|line| line.starts_with("y o")));
        terminal.send("y");
        terminal.finished("https://example.com/source");
        terminal.send("/");
        terminal.expect("›");
        terminal.enter("exit");
        terminal.expect("exit 0");
        assert!(sandbox.has("a"));
    }
}

#[test]
fn a_dumb_terminal_gets_no_control_sequence() {
    let mut sandbox = Sandbox::new();
    sandbox.set("TERM", "dumb");
    sandbox.server.script([bash("touch a"), say("over")]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    terminal.expect("\n?");
    terminal.enter("y");
    terminal.expect("over\n\n>");
    terminal.enter("/effort");
    terminal.expect("max\n?");
    terminal.enter("high");
    terminal.expect("effort: high");
    terminal.enter("/exit");
    terminal.expect("exit 0");
    assert!(sandbox.has("a") && !terminal.written().contains('\x1b'));
}
