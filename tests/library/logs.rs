//! A log opens wherever it is cut or damaged.

use std::{fs, path::Path};

use termigo::{
    config::Redactor,
    protocol::Message,
    store::{Entry, Session},
};

const FIXTURES: [&str; 2] =
    [include_str!("../fixtures/session-v1.jsonl"), include_str!("../fixtures/session-v1-undone.jsonl")];

fn open(path: &Path) -> Session {
    Session::open(path, Path::new("/work"), Redactor::default()).unwrap()
}

fn state(path: &Path, log: &[u8]) -> String {
    fs::write(path, log).unwrap();
    serde_json::to_string(&open(path).state).unwrap()
}

#[test]
fn cut_at_any_byte_it_holds_every_whole_line_and_takes_more() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log.jsonl");
    for log in FIXTURES.map(str::as_bytes) {
        let mut expected = state(&path, b"");
        for length in 0..=log.len() {
            if log.get(length) == Some(&b'\n') {
                expected = state(&path, &log[..=length]);
            }
            assert_eq!(state(&path, &log[..length]), expected, "cut at {length}");
            let mut session = open(&path);
            if session.needs_prompt() {
                session.set_prompt("new".into(), Vec::new()).unwrap();
            }
            session.record(Entry::Message(Message::Note("more".into()))).unwrap();
            let messages = { session }.state.messages.clone();
            let session = open(&path);
            assert!(
                session.damage.is_none() && !session.needs_prompt() && session.state.messages == messages,
                "cut at {length}"
            );
        }
    }
}

#[test]
fn lines_of_any_length_come_back_and_damage_costs_only_the_lines_that_it_hits() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(5));
    let path = folder.path().join("log.jsonl");
    for _ in 0..40 {
        fs::write(&path, "").unwrap();
        let notes: Vec<_> =
            (0..8).map(|_| Message::Note("x".repeat(random.usize(..100_000) >> random.u32(..12)))).collect();
        let mut session = open(&path);
        session.set_prompt("system".into(), Vec::new()).unwrap();
        notes.iter().for_each(|note| session.record(Entry::Message(note.clone())).unwrap());
        drop(session);
        assert_eq!(open(&path).state.messages, notes);

        let (log, hit) = (fs::read_to_string(&path).unwrap(), random.usize(..notes.len()));
        let saved_elsewhere = |(number, line): (usize, &str)| {
            format!("{}\r\n\r\n", if number == hit + 1 { &line[..random.usize(1..line.len())] } else { line })
        };
        fs::write(&path, "\u{feff}".to_owned() + &log.lines().enumerate().map(saved_elsewhere).collect::<String>())
            .unwrap();
        let session = open(&path);
        assert!(session.damage.unwrap().contains("1 damaged line"));
        assert_eq!(session.state.messages, [&notes[..hit], &notes[hit + 1..]].concat());
    }
}
