//! A conversation line by line, on pipes and on a terminal that cannot move its cursor.

use crate::support::*;

#[test]
fn approvals_are_answered_once_always_or_no_with_a_comment() {
    let sandbox = Sandbox::new();
    let steps =
        [bash("touch a"), bash("touch b"), bash("mkdir c"), bash("mkdir d"), say("first answer"), say("second answer")];
    sandbox.server.script(steps);
    let run = sandbox.run_with_input(&[], "one\\\ntwo\nmaybe\ny\nn use c instead\nA\nagain\n").exits(0);
    assert_eq!(sandbox.shell("ls"), "a\nc\nd\n");
    ["always, saving Bash(mkdir:*)", "first answer", "second answer", "termigo -r "]
        .iter()
        .for_each(|text| assert_has(&run.stdout, text));
    assert_has(sandbox.server.last().raw, "says: use c instead");
    assert_eq!(sandbox.server.last().body["messages"][1]["content"], "one\ntwo");
    assert!(sandbox.server.requests().iter().all(|request| request.connection == 0));

    sandbox.turn(&[], [bash("mkdir e")]).ok(0);
    assert_eq!(sandbox.run(&["config", "grants"]).stdout, "Bash(mkdir:*)\n");
    sandbox.run(&["config", "grants", "clear"]).exits(0);
    sandbox.turn(&[], [bash("mkdir f")]).err(0);
}

#[test]
fn the_end_of_input_approves_nothing_and_leaves_no_empty_session() {
    let sandbox = Sandbox::new();
    sandbox.run_with_input(&[], "/plan\n\n").exits(0);
    assert!(sandbox.logs().is_empty());
    sandbox.server.script([bash("touch a"), say("ok")]);
    sandbox.run_with_input(&[], "go\n").exits(0);
    assert!(!sandbox.has("a"));
}

#[test]
fn the_model_can_ask_a_question() {
    let sandbox = Sandbox::new();
    sandbox.server.script([call("ask_user", json!({"question": "Which?", "options": ["red", "blue"]})), say("ok")]);
    assert_has(sandbox.run_with_input(&[], "go\n2\n").exits(0).stdout, "Which?\n 1  red\n 2  blue");
    assert_has(sandbox.server.last().raw, "answers: blue");
}

fn dumb() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set("TERM", "dumb");
    sandbox
}

#[test]
fn what_was_typed_ahead_does_not_answer_a_question() {
    let sandbox = dumb();
    let (late, release) = held(bash("touch a"));
    sandbox.server.script([late, say("finished")]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    terminal.enter("yes");
    terminal.expect("yes");
    release();
    terminal.expect("\n?");
    terminal.enter("n");
    terminal.expect("finished");
    assert!(!sandbox.has("a"));
}

#[test]
fn ctrl_c_stops_the_turn_and_then_the_conversation() {
    let sandbox = dumb();
    sandbox.server.script([bash("echo $$ >pid; exec sleep 600"), say("back again")]);
    let terminal = Terminal::open(&sandbox, &["--yolo", "go"]);
    let pid = sandbox.await_line("pid");
    terminal.send(CTRL_C);
    terminal.expect("interrupted");
    wait_until("the command ends", || !is_alive(&pid));
    terminal.enter("next");
    terminal.expect("back again\n\n>");
    terminal.send(CTRL_C);
    assert_has(terminal.expect("exit 130"), "Resume with");
}

#[test]
fn a_queued_prompt_runs_before_the_next_line_is_read() {
    let sandbox = Sandbox::new();
    sandbox.server.script([bash("touch a"), say("over")]);
    assert_has(sandbox.run_with_input(&[], "/queue go\ny\n/exit\nnever\n").exits(0).stdout, "over");
    assert!(sandbox.has("a") && sandbox.server.requests().len() == 2);
}

#[test]
fn input_piped_beside_a_prompt_is_attached_and_answers_nothing() {
    let sandbox = Sandbox::new();
    sandbox.server.script([bash("touch a"), say("ok")]);
    sandbox.run_with_input(&["review this"], "y\n/approval yolo\n").exits(0);
    assert!(!sandbox.has("a"));
    assert_has(sandbox.server.last().raw, "/approval yolo");
}

#[test]
fn a_paste_of_several_lines_is_one_prompt() {
    let sandbox = dumb();
    sandbox.server.script([say("finished")]);
    let terminal = Terminal::open(&sandbox, &[]);
    terminal.expect("\n>");
    // Lines that are there before termigo reads count as typed ahead.
    std::thread::sleep(std::time::Duration::from_millis(500));
    terminal.enter("one\rtwo\u{1b}[D\rthree");
    terminal.expect("three");
    std::thread::sleep(std::time::Duration::from_millis(200));
    terminal.enter("");
    terminal.expect("finished");
    assert_eq!(sandbox.server.requests()[0].body["messages"][1]["content"], "one\ntwo\nthree");
}
