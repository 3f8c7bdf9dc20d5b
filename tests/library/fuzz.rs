//! Mutated input for each parser that is written here. `TERMIGO_FUZZ_SECONDS` makes each go on for that long.

use std::{
    env, fs,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    time::{Duration, Instant},
};

use fastrand::Rng;
use termigo::{
    config::{Permissions, Redactor},
    front::tui::{KeyDecoder, Markdown},
    jsonrpc::{self, Framing},
    policy::{Places, Policy},
    protocol::{Approval, Effect},
    provider::Stream,
    store::Session,
    workspace::edit::{Edit, Matching, Text, apply},
};

use crate::shared_recordings::{PROTOCOLS, load};

const QUICK_ROUNDS: u64 = 300;

/// What every parser may stumble over.
const COMMON: &[&str] = &[
    "\0",
    "\n",
    "\r\n",
    "\t",
    " ",
    "é",
    "😀",
    "e\u{301}",
    "\u{feff}",
    "\\",
    "\"",
    "-1",
    "18446744073709551615",
    "4294967296",
];
const JSON: &[&str] = &["null", "[]", "{}", "true", "1e999", "0", ",", ":", "\\ud800", "\"\""];

fn mutated(random: &mut Rng, seeds: &[Vec<u8>], words: &[&str]) -> Vec<u8> {
    let mut bytes = random.choice(seeds).unwrap().clone();
    for _ in 0..1 << random.u32(..5) {
        let start = random.usize(..=bytes.len());
        let longest = 1 << random.u32(..8);
        let end = (start + random.usize(..longest)).min(bytes.len());
        let word = *random.choice(if random.clone().u8(..4) == 0 { COMMON } else { words }).unwrap();
        match random.u8(..7) {
            0 => drop(bytes.drain(start..end)),
            1 => bytes.insert(start, random.u8(..)),
            2 => drop(bytes.splice(start..start, bytes[start..end].repeat(random.usize(..20)))),
            3 => {
                let other = random.choice(seeds).unwrap();
                bytes.splice(start..end, other.iter().copied().skip(random.usize(..=other.len())).take(longest));
            }
            // The whole of a value, so that JSON stays valid.
            4 => {
                let from = bytes[start..].iter().position(|byte| *byte == b':').map_or(start, |at| start + at + 1);
                let length = bytes[from..].iter().take_while(|byte| !b",}\n".contains(byte)).count();
                bytes.splice(from..from + length, word.bytes());
            }
            _ => drop(bytes.splice(start..start, word.bytes())),
        }
    }
    bytes
}

fn fuzz(seeds: impl IntoIterator<Item = impl Into<Vec<u8>>>, words: &[&str], check: impl Fn(&[u8], &mut Rng)) {
    let (seeds, began) = (Vec::from_iter(seeds.into_iter().map(Into::into)), Instant::now());
    let time = Duration::from_secs(env::var("TERMIGO_FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap()));
    for round in (0..).take_while(|round| *round < QUICK_ROUNDS || began.elapsed() < time) {
        let mut random = Rng::with_seed(round);
        let input = mutated(&mut random, &seeds, words);
        let outcome = catch_unwind(AssertUnwindSafe(|| check(&input, &mut random)));
        assert!(outcome.is_ok(), "round {round}: {:?}", String::from_utf8_lossy(&input));
    }
}

#[test]
fn a_stream_gives_the_same_text_in_any_pieces() {
    let recordings = PROTOCOLS.into_iter().flat_map(|protocol| load(protocol).into_iter().map(|it| it.bytes));
    fuzz(recordings, &[JSON, &["data: ", "\n\n", "event: error\n", "[DONE]", "<think>"]].concat(), |bytes, random| {
        for protocol in PROTOCOLS {
            let read = |length: usize| {
                let mut stream = Stream::new(protocol.parse().unwrap());
                bytes.chunks(length).for_each(|piece| stream.feed(piece));
                let completion = stream.end();
                let is_whole = completion.failure.is_none();
                is_whole.then(|| termigo::protocol::Reply { blocks: completion.blocks, ..Default::default() }.text())
            };
            assert_eq!(read(usize::MAX), read(random.usize(1..200)));
        }
    });
}

#[test]
fn any_command_line_gets_a_verdict() {
    let folder = tempfile::tempdir().unwrap();
    let rules = Permissions { deny: vec!["Bash(curl:*)".parse().unwrap()], ..Permissions::default() };
    let places = Places::new(folder.path(), &folder.path().join("home"), &folder.path().join("spill"));
    let policy = Policy::new(places, &rules, Approval::Edits).unwrap();
    let seeds = [
        "cd src && grep -rn 'a b' . | sort -k2 >out 2>&1; echo \"$(date) ${HOME}\"",
        "for f in *.rs; do if [ -f $f ]; then sed -n 1,5p \"$f\"; fi; done",
        "cat <<'EOF' | env A=1 timeout 5 xargs -n1 sh -c 'git -C .. log -p'\ntext\nEOF\n",
        "find . -name '*.o' -exec rm {} \\; || (awk '{print $1}' a; { tail -n+2 b; }) &",
    ];
    let words = [
        "'", "$(", ")", "`", "${", "}", "$'", "<<", "<<-", "<(", ">&", "((", "[[", ";;", "|", "#", "~", "{a,b}", "-",
        "=", "case ",
    ];
    fuzz(seeds, &words, |bytes, _| {
        // No edit of the line's end can hide its start.
        let line = format!("curl x\n{}", String::from_utf8_lossy(bytes));
        let verdict = policy.judge("bash", &[Effect::Command(line)]);
        assert!(!matches!(verdict, termigo::policy::Verdict::Allow { .. }));
        policy.judge("bash", &[Effect::Command(String::from_utf8_lossy(bytes).into())]);
    });
}

#[test]
fn an_edit_applies_or_explains() {
    let seeds = [
        "fn main() {\r\n\tlet a = “b”;\r\n\r\n\tif a { run(a); }\r\n}",
        "\u{feff}def f():\n    x = 1\n\n    return x\n",
    ];
    fuzz(seeds, &["    ", "\n\n", "12\t", "...", "(", "’", "\r"], |bytes, random| {
        let file = Text::new(bytes.to_vec());
        let lines = Vec::from_iter(file.view.lines().skip(random.usize(..4)).take(random.usize(1..5))).join("\n");
        let [old, new] = [(); 2].map(|()| mutated(random, &[lines.clone().into()], &[" ", "\t"]));
        for old in [lines.clone(), String::from_utf8_lossy(&old).into()] {
            let edit = Edit { old, new: String::from_utf8_lossy(&new).into(), replace_all: random.bool() };
            assert!(apply(&file, &edit, Matching::Forgiving).err().is_none_or(|miss| !miss.to_string().is_empty()));
        }
    });
}

#[test]
fn a_damaged_log_opens_the_same_twice() {
    let seeds = [include_str!("../fixtures/session-v1.jsonl"), include_str!("../fixtures/session-v1-undone.jsonl")];
    let folder = tempfile::tempdir().unwrap();
    fuzz(seeds, &[JSON, &["1", "2", "7", "\"parent\":"]].concat(), |bytes, _| {
        let path = folder.path().join("log.jsonl");
        fs::write(&path, bytes).unwrap();
        let open = || Some(Session::open(&path, Path::new("/work"), Redactor::default()).ok()?.state.messages);
        assert_eq!(open(), open());
    });
}

#[test]
fn json_rpc_gives_objects_or_nothing() {
    let seeds = [
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"a\":[1,\"\\\"\"]}}\n{\"id\":2,\"error\":{\"message\":\"no\"}}\n",
        "Content-Length: 24\r\nContent-Type: x\r\n\r\n{\"id\":\"a\",\"method\":\"go\"}",
    ];
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    fuzz(seeds, JSON, |bytes, _| {
        for framing in [Framing::Lines, Framing::Headers] {
            let mut rest = bytes;
            while let Ok(Some(frame)) = runtime.block_on(framing.read(&mut rest)) {
                let message = jsonrpc::parse(&frame).unwrap();
                assert!(message.is_object() || message.is_null());
                let _ = jsonrpc::result_of(message).map_err(|fault| fault.to_string());
            }
        }
    });
}

#[test]
fn keys_are_the_same_in_any_pieces() {
    let seeds = [
        "aé\x1b[A\x1b[1;5C\x1bOP\x1bb\x1b[3~\r\x7f\x1b[13;2u",
        "\x1b[200~a\r\nb\x1b[201~\x1b[0n\x1b[<0;1;2M\x1b[27;2;13~",
    ];
    fuzz(
        seeds,
        &["\x1b", "\x1b[", "\x1bO", ";", ":", "0", "~", "u", "M", "R", "?", "\x1b[200~", "\x1b[201~"],
        |bytes, random| {
            let read = |length: usize| {
                let mut decoder = KeyDecoder::default();
                Vec::from_iter(bytes.chunks(length).flat_map(|piece| decoder.push(piece)))
            };
            assert_eq!(read(usize::MAX), read(random.usize(1..9)));
        },
    );
}

#[test]
fn streamed_markdown_holds_no_control_character() {
    let seeds = [
        "# Title\n\nSome **bold** and `code`, a [link](http://a.b) and [ref].\n\n[ref]: http://c.d\n\n> - one\n>   1. two\n",
        "| a | b |\n| - | -: |\n| 漢字 | ~~x~~ |\n\n```rust\nlet a = \"b\"; // c\n```\n\n- [ ] todo\n\n<b>html</b> &amp; ![i](u)\n---\n",
    ];
    fuzz(
        seeds,
        &["\n\n", "> ", "- ", "```", "|", "**", "[", "](", "    ", "&#27;", "&#10;", "<", "1. ", "=\n", "\x1b"],
        |bytes, random| {
            let (letters, mut markdown) = (Vec::from_iter(String::from_utf8_lossy(bytes).chars()), Markdown::default());
            let (mut rows, columns) = (Vec::new(), random.usize(1..60));
            for piece in letters.chunks(random.usize(4..80)) {
                markdown.push(&String::from_iter(piece));
                rows.extend(markdown.advance(if random.u8(..20) == 0 { random.usize(1..60) } else { columns }).0);
            }
            rows.extend(markdown.finish(columns));
            assert!(rows.iter().all(|row| !row.text().contains(char::is_control)));
        },
    );
}
