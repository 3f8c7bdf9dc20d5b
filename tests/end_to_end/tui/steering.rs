use super::{prompts, sent};
use crate::support::*;

#[test]
fn a_message_during_a_turn_joins_it_at_the_next_step() {
    let sandbox = Sandbox::new();
    let ((first, release_first), (second, release_second)) = (held(bash("echo one")), held(say("nearly")));
    sandbox.server.script([first, second, say("over")]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    wait_until("the first request", || sandbox.server.requests().len() == 1);
    terminal.enter("use tabs");
    terminal.expect("next step: use tabs");
    release_first();
    wait_until("the second request", || sandbox.server.requests().len() == 2);
    let roles: Vec<_> = sandbox.server.last().body["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|message| message["role"].clone())
        .collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "user"]);
    terminal.enter("and test");
    terminal.expect("next step: and test");
    release_second();
    assert_has(terminal.finished("over"), "> use tabs\n\nnearly\n\n> and test\n\nover");
    assert_eq!(prompts(&sandbox), ["go", "use tabs", "and test"]);
}

#[test]
fn the_queue_is_added_to_listed_edited_reordered_and_run_in_order() {
    let sandbox = Sandbox::new();
    let (step, release) = held(say("a"));
    sandbox.server.script([step, say("b"), say("c"), say("over")]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    terminal.expect("type to steer");
    for line in ["junk", "clear", "clear the cache", "two", "three", "four", "rm 2", "move 3 1", "rm 7", "edit 2"] {
        terminal.enter(&format!("/queue {line}"));
    }
    assert_has(terminal.expect("> /queue #2 clear the cache"), "no prompt 7");
    terminal.enter(" now");
    terminal.enter("/queue");
    terminal.expect("1  four\n2  clear the cache now\n3  three");
    release();
    terminal.finished("over");
    assert_eq!(prompts(&sandbox), ["go", "four", "clear the cache now", "three"]);
}

#[test]
fn esc_stops_the_turn_and_its_command_returns_steering_and_holds_the_queue() {
    let sandbox = Sandbox::new();
    sandbox.server.script([bash("echo $$ >pid; exec sleep 600"), say("later done")]);
    let terminal = Terminal::open(&sandbox, &["--yolo", "go"]);
    let pid = sandbox.await_line("pid");
    terminal.enter("wait\r/queue later");
    terminal.expect("queued 1: later");
    terminal.send(ESC);
    terminal.until("the stop", |text| text.contains("Stopped.") && text.contains("held") && text.ends_with("> wait"));
    wait_until("the command ends", || !is_alive(&pid));
    assert_eq!(sandbox.server.requests().len(), 1);
    terminal.enter("\x15/queue run");
    terminal.finished("later done");
    assert_lacks(sandbox.server.last().raw, "\"wait\"");
}

#[test]
fn an_interrupted_answer_stays_on_the_screen_and_the_next_turn_works() {
    let sandbox = Sandbox::new();
    sandbox
        .server
        .script([sse([json!({"choices": [{"delta": {"content": "half an ans"}}]})]).ending(Ending::Stall).step()]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    terminal.expect("half an ans");
    terminal.send(CTRL_C);
    terminal.finished("half an ans\n\nStopped.");
    wait_until("the request is dropped", || sandbox.server.hang_ups() == 1);
    assert_has(sent(&sandbox, &terminal, "next"), "next");
}

#[test]
fn commands_act_at_once_during_a_turn() {
    let sandbox = Sandbox::new();
    let (step, release) = held(call("write", json!({"path": "f", "content": ""})));
    sandbox.server.script([step, say("over")]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    wait_until("the request", || sandbox.server.requests().len() == 1);
    terminal.enter("/status\r/explore\r/model chat/other\r/new");
    ["mode      build", "chat/other · explore", "queued 1: /new"].iter().for_each(|text| drop(terminal.expect(text)));
    release();
    assert_has(terminal.finished("This is a new session"), "✗ write f · not run");
    assert!(!sandbox.has("f"));
    let last = sandbox.server.last().body;
    assert_eq!((&last["model"], &last["messages"][1]["content"]), (&json!("other"), &json!("go")));
    assert_has(last["messages"][4].to_string(), "Explore mode");
}

#[test]
fn a_plan_ends_with_an_offer_to_carry_it_out() {
    let sandbox = Sandbox::new();
    sandbox.server.script([
        say("plan one"),
        say("plan two"),
        call("write", json!({"path": "f", "content": ""})),
        say("over"),
    ]);
    let terminal = Terminal::open(&sandbox, &["/plan add f"]);
    for (plan, keys) in [("plan one", "shorter\r"), ("plan two", "1")] {
        terminal.until(plan, |text| {
            text.contains(&format!("{plan}\n\n? Carry out this plan?")) && text.ends_with("type an answer")
        });
        terminal.send(keys);
    }
    let text = terminal.finished("over");
    assert!(sandbox.has("f") && text.contains("· build ·") && text.matches("> shorter").count() == 1, "{text}");
    assert_has(sandbox.server.requests()[0].raw.as_str(), "Plan mode");
}
