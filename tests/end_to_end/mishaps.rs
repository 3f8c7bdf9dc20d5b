//! Seeded runs of kills, broken streams, busy servers and full disks. `TERMIGO_TEST_ROUNDS` makes it longer.

use std::{
    collections::HashSet,
    env, fs, thread,
    time::{Duration, Instant},
};

use crate::support::*;

const WORKERS: u64 = 4;

/// Each step has a name, which its command appends to `../ran` and prints.
fn unreliable_model(seed: u64, run: String, may_overflow: bool) -> impl FnMut(&Request) -> Step {
    let (mut random, mut number) = (fastrand::Rng::with_seed(seed), 0);
    move |request| {
        if request.raw.contains("Summarize this log") {
            return if random.bool() { say("a summary") } else { respond(400, "").step() };
        }
        number += 1;
        let name = format!("{run}s{number}e");
        let command =
            format!("echo {name} >>../ran; mkdir -p d; echo {name} >>d/log; rm -f first; echo did-$(tail -n 1 d/log)");
        let cut = |ending, share: f64| -> Step {
            let step = bash(&format!("echo never-{name} >>../ran"));
            Box::new(move |request| {
                let mut response = step(request).ending(ending);
                // Never as far as the event that ends the reply, which is over 90 bytes long in every protocol.
                let length = response.pieces[0].len().saturating_sub(200);
                response.pieces[0].truncate((length as f64 * share) as usize);
                response
            })
        };
        match random.u32(..20) {
            _ if number > 8 => say("done"),
            0 => cut(Ending::Cut, random.f64()),
            1 if random.bool() => cut(Ending::Stall, random.f64()),
            2..=4 => respond([429, 529, 500][random.usize(..3)], "").header("retry-after", "0").step(),
            19 if may_overflow => respond(400, "maximum context length is 90000 tokens").step(),
            5 | 6 => call("todo", json!({"items": [{"text": format!("did-{name}")}]})),
            7..=9 => call("write", json!({"path": format!("new/{name}"), "content": name})),
            10..=12 => calls([("bash", json!({"command": command})), ("read", json!({"path": "d/log"}))]),
            _ => bash(&command),
        }
    }
}

fn finished_steps(text: &str) -> impl Iterator<Item = String> {
    text.split("did-r").skip(1).filter_map(|rest| Some(format!("did-r{}e", rest.split_once('e')?.0)))
}

fn round(sandbox: &Sandbox, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    sandbox.shell("rm -rf ./* ../.termigo/sessions; : >../ran; echo kept >first");
    let (tree, began) = (sandbox.tree(), Instant::now());
    sandbox.turn(&[], []).exits(0);
    let (pace, mut owed) = (began.elapsed(), HashSet::new());
    let (may_overflow, mut was_killed) = (seed.is_multiple_of(3), false);
    for run in 0..random.u32(1..=3) {
        let (prompt, model) = (format!("r{run}-task"), format!("{}/test", PROTOCOLS[random.usize(..4)]));
        sandbox.server.play(unreliable_model(random.u64(..), format!("r{run}"), may_overflow));
        let mut command =
            sandbox.command(&["-c", "--yolo", "-m", &model, "--output-format", "stream-json", "-p", &prompt]);
        let is_disk_full = random.u32(..3) == 0;
        if is_disk_full {
            command = faults::with_room_for(
                command,
                fs::metadata(&sandbox.logs()[0]).unwrap().len() as u32 + random.u32(..3000),
            );
        }
        let mut child = command.spawn().unwrap();
        if !is_disk_full {
            let (requests, deadline) = (sandbox.server.requests().len() + random.usize(..9), Instant::now() + PATIENCE);
            while sandbox.server.requests().len() < requests
                && child.try_wait().unwrap().is_none()
                && Instant::now() < deadline
            {
                thread::sleep(Duration::from_millis(1));
            }
            thread::sleep(pace.mul_f64(random.f64().powi(2)));
            child.kill().unwrap();
        }
        let run = Run::of(child);
        assert!(run.code != Some(101) && !run.stderr.contains("damaged"), "{run:#?}");
        if is_disk_full && run.code != Some(0) {
            assert!(["free some space", "/continue"].iter().any(|remedy| run.stderr.contains(remedy)), "{run:#?}");
        }
        was_killed |= !run.stdout.contains(r#"{"type":"end""#);
        let results =
            run.stdout.lines().filter(|line| line.starts_with(r#"{"type":"tool_result""#) && line.ends_with('}'));
        owed.extend(results.flat_map(finished_steps));
        for request in sandbox.server.take_requests() {
            assert_valid(&request);
            owed.extend(request.raw.contains(&prompt).then(|| prompt.clone()));
        }
    }
    for protocol in PROTOCOLS {
        sandbox.server.play(|_| say("fine"));
        assert_eq!(sandbox.run(&["-c", "-m", &format!("{protocol}/test"), "-p", "/continue"]).exits(0).stderr, "");
        let request = sandbox.server.last();
        assert_valid(&request);
        // A compaction takes steps out of the request, and leaves them in the log.
        let kept = if may_overflow { sandbox.run(&["sessions", "export"]).stdout } else { request.raw.clone() };
        owed.iter().for_each(|said| assert_has(if said.ends_with("task") { &request.raw } else { &kept }, said));
    }
    let ran = sandbox.read("../ran");
    assert!(!ran.contains("never") && ran.lines().count() == ran.lines().collect::<HashSet<_>>().len(), "{ran}");
    let mut restoring = sandbox.command(&["-c", "-p", "/restore 1"]).spawn().unwrap();
    thread::sleep(pace.mul_f64(random.f64() * 2.0));
    restoring.kill().and_then(|()| restoring.wait()).unwrap();
    // On a busy machine, a command may outlive a kill by so long that its change is kept as the user's.
    if sandbox.slash("/restore 1").contains("changed afterwards") {
        assert!(was_killed, "nobody else has changed a file");
        sandbox.slash("/restore 1 force");
    }
    assert_eq!(sandbox.tree(), tree);
    sandbox.server.take_requests();
}

#[test]
fn whatever_goes_wrong_the_session_resumes_whole_and_valid_and_can_be_undone() {
    let rounds =
        env::var("TERMIGO_TEST_ROUNDS").map_or(if is_emulated() { 4 } else { 24 }, |rounds| rounds.parse().unwrap());
    thread::scope(|scope| {
        for worker in 0..WORKERS {
            scope.spawn(move || {
                let sandbox = Sandbox::new();
                sandbox.configure(json!({"stall_timeout": if is_emulated() { 3 } else { 1 }}));
                for seed in (worker..rounds).step_by(WORKERS as usize) {
                    eprintln!("worker {worker}: seed {seed}");
                    round(&sandbox, seed);
                }
            });
        }
    });
}
