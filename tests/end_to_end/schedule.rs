use nix::sys::signal::Signal;

use crate::support::*;

fn enter(sandbox: &Sandbox, line: &str) -> Run {
    sandbox.run(&["-p", &format!("/schedule {line}")])
}

fn saved(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("../.termigo/schedule.json")).unwrap()
}

#[test]
fn times_are_by_the_local_clock_and_mistakes_are_refused() {
    let mut sandbox = Sandbox::new();
    sandbox.set("TZ", "IST-5:30");
    let run = enter(&sandbox, "Mon,thu 7:05 check the disk").exits(0);
    assert_has(run.stdout, " 07:05.");
    assert_has(run.stderr, "Nothing runs it yet");
    let due = sandbox.shell(&format!("date -d @{} '+%a %R'", saved(&sandbox)["jobs"][0]["due"]));
    assert!(["Mon 07:05\n", "Thu 07:05\n"].contains(&due.as_str()), "{due}");
    for bad in [
        "daily 25:00 x",
        "every 0m x",
        "every 99999999999999999999d x",
        "in 5 x",
        "tomorrow 7:00 x",
        "at 7:00",
        "in 5é x",
    ] {
        assert_has(enter(&sandbox, bad).exits(1).stderr, "write /schedule WHEN TASK");
    }
    assert_has(enter(&sandbox, "every 5s x").exits(1).stderr, "once a minute");
    assert_has(enter(&sandbox, "at 7:00 pm x").exits(1).stderr, "24-hour");
    assert_has(enter(&sandbox, "").stdout, "1  Mon,thu 7:05, in work: check the disk");
    enter(&sandbox, "rm 1").exits(0);
    assert_has(enter(&sandbox, "").stdout, "Nothing is scheduled");
}

#[test]
fn a_prompt_runs_when_it_is_due_and_missed_ones_run_once_after_a_restart() {
    let sandbox = Sandbox::new();
    sandbox.server.script([write("soon", "\n"), say("done"), write("missed", "\n"), say("done")]);
    let served = Served::start(&sandbox, &[]);
    served.get("info");
    assert_lacks(enter(&sandbox, "in 1s write soon").exits(0).stderr, "Nothing runs it");
    sandbox.await_line("soon");
    let session = served.get("sessions")["sessions"][0].clone();
    assert_eq!(session["title"], "Scheduled: write soon");
    served.await_state(&format!("sessions/{}", session["id"].as_str().unwrap()), |state| state["is_busy"] == false);

    enter(&sandbox, "every 1h write missed").exits(0);
    served.daemon.stop(Signal::SIGKILL);
    let mut schedule = saved(&sandbox);
    let due = schedule["jobs"][0]["due"].as_i64().unwrap();
    schedule["jobs"][0]["due"] = (due - 5 * 3600).into();
    sandbox.write("../.termigo/schedule.json", schedule.to_string());
    let _both = [Served::start(&sandbox, &[]), Served::start(&sandbox, &[])];
    sandbox.await_line("missed");
    wait_until("it has answered", || sandbox.server.requests().len() == 4);
    assert_eq!((saved(&sandbox)["jobs"][0]["due"].as_i64(), sandbox.logs().len()), (Some(due), 2));
}

#[test]
fn one_that_cannot_start_says_why() {
    let sandbox = Sandbox::new();
    let job = json!({"number": 1, "when": "in 1m", "repeat": "never", "due": 1, "prompt": "x", "workspace": "/gone"});
    sandbox.write("../.termigo/schedule.json", json!({"version": 1, "jobs": [job]}).to_string());
    let _served = Served::start(&sandbox, &[]);
    wait_until("it has failed", || enter(&sandbox, "").stdout.contains("did not run: there is no folder /gone"));
}
