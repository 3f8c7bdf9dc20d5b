use super::{prompts, sent};
use crate::support::*;

/// Returns what the command printed, up to the status row.
#[track_caller]
fn reply(terminal: &Terminal, command: &str) -> String {
    let echo = format!("> {command}\n");
    let before = terminal.text().matches(&echo).count();
    terminal.enter(command);
    let is_over =
        |text: &str| text.matches(&echo).count() > before && text.ends_with("\n>") && !text.contains("Esc stops");
    let text = terminal.until(command, is_over);
    text.rsplit_once(&echo).unwrap().1.rsplit_once("\n\n").map_or("", |(reply, _)| reply).to_owned()
}

#[test]
fn help_lists_every_command_and_a_typo_gets_a_hint() {
    let sandbox = Sandbox::new();
    let terminal = Terminal::ready(&sandbox, &[]);
    let help = reply(&terminal, "/help");
    let names = "model provider effort build plan explore approval new resume status cost context diff show copy init theme clear exit queue";
    names.split(' ').for_each(|name| assert_has(&help, &format!("\n/{name} ")));
    assert_has(reply(&terminal, "/keys"), "Ctrl+R");
    assert_has(reply(&terminal, "/statsu"), "try /status");
    assert!(sandbox.logs().is_empty());
}

#[test]
fn the_status_row_and_the_reports_show_context_and_cost() {
    let sandbox = Sandbox::new();
    let provider = json!({"base_url": sandbox.server.url, "context_window": 10_000});
    sandbox.configure(json!({"providers": {"lab": provider}, "model": "lab/big"}));
    let usage = json!({"prompt_tokens": 4000, "completion_tokens": 200, "cost": 0.25});
    let last = sse([json!({"choices": [{"delta": {"content": "over"}, "finish_reason": "stop"}], "usage": usage})]);
    sandbox.write("big", "a line of text\n".repeat(300));
    sandbox.server.script([call("read", json!({"path": "big"})), last.step()]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    assert_has(terminal.finished("over"), "lab/big · build · 42% · $0.25");
    assert_has(reply(&terminal, "/cost"), "5000 tokens, 400 cached");
    assert_has(reply(&terminal, "/context"), "4.2k of 10k tokens (42%)\ntool results");
}

#[test]
fn show_gives_a_calls_whole_output_the_reasoning_and_the_exact_request() {
    let sandbox = Sandbox::new();
    let thoughtful = sse([
        json!({"choices": [{"delta": {"reasoning_content": "let me see", "content": "over"}, "finish_reason": "stop"}]}),
    ]);
    sandbox.server.script([
        bash("seq 1000000 1004000"),
        call("write", json!({"path": "f", "content": "line\n".repeat(20)})),
        thoughtful.step(),
    ]);
    let terminal = Terminal::open(&sandbox, &["--yolo", "go"]);
    assert_lacks(terminal.finished("over"), "let me see");
    assert_lacks(sandbox.server.last().raw, "1002000");
    assert_eq!(reply(&terminal, "/show reasoning"), "let me see");
    assert_eq!(reply(&terminal, "/show").matches("+ line").count(), 20);
    assert_eq!(reply(&terminal, "/show request").split_once('\n').unwrap().1, sandbox.server.last().raw);
    assert_eq!(reply(&terminal, "/show 2").lines().count(), 4002);
    assert_has(reply(&terminal, "/show 3"), "numbered from 1");
}

#[test]
fn diff_shows_changed_and_new_files_and_leaves_the_index_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("q.sql", "-- old\nselect 1;\n");
    sandbox.shell("git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm first");
    let terminal = Terminal::ready(&sandbox, &[]);
    assert_has(reply(&terminal, "/diff git"), "Nothing has changed");
    sandbox.write("q.sql", "select 1;\n");
    sandbox.write("new file", "fresh\n");
    let diff = reply(&terminal, "/diff git");
    ["q.sql\n@ line 1\n- -- old\n  select 1;", "new file\n", "+ fresh"].iter().for_each(|part| assert_has(&diff, part));
    assert_eq!(sandbox.shell("git diff --cached"), "");
}

#[test]
fn copy_sends_the_answer_or_its_code_in_parts_that_termux_takes() {
    let sandbox = Sandbox::new();
    let long = "表".repeat(3000);
    sandbox.server.script([say("Run **this**:\n```sh\nmake -j2\n```\nover"), say(&long)]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    terminal.finished("over");
    reply(&terminal, "/copy code");
    assert_eq!(terminal.clipboard(), "make -j2");
    reply(&terminal, "/copy");
    assert!(terminal.clipboard().starts_with("Run **this**:\n"));
    terminal.enter("more");
    terminal.finished("表");
    let parts = [(); 2].map(|()| (reply(&terminal, "/copy"), terminal.clipboard()).1);
    assert_eq!(parts.concat(), long);
    assert!(
        terminal
            .written()
            .split(['\x1b', '\x07'])
            .all(|sequence| !sequence.starts_with("]52") || sequence.len() <= 8192)
    );
}

#[test]
fn new_starts_afresh_and_resume_brings_a_session_back() {
    let sandbox = Sandbox::new();
    let terminal = Terminal::ready(&sandbox, &[]);
    sent(&sandbox, &terminal, "about apples");
    reply(&terminal, "/approval ask");
    reply(&terminal, "/new");
    sent(&sandbox, &terminal, "about pears");
    assert_eq!(prompts(&sandbox), ["about pears"]);
    assert_has(reply(&terminal, "/status"), "approval   ask");
    terminal.enter("/resume");
    terminal.expect("type to filter");
    terminal.enter("appl");
    terminal.finished(".\n\n> about apples\n\nreply 0.");
    sent(&sandbox, &terminal, "more");
    assert_eq!(prompts(&sandbox), ["about apples", "more"]);
    drop(terminal);
    wait_until("the session is free", || sandbox.run(&["-c", "-p", "/status"]).code == Some(0));
    Terminal::open(&sandbox, &["-c"]).expect("> more\n\nreply 2.");
}

#[test]
fn model_offers_what_the_server_lists() {
    let sandbox = Sandbox::new();
    sandbox.server.script([respond(
        200,
        json!({"data": [{"id": "small"}, {"id": "large", "context_length": 50_000}]}).to_string(),
    )
    .step()]);
    let terminal = Terminal::ready(&sandbox, &[]);
    terminal.enter("/model");
    terminal.expect("› chat/test");
    terminal.enter("lrg");
    terminal.finished("chat/large · build · 1%");
    sent(&sandbox, &terminal, "go");
    assert_eq!(sandbox.server.last().body["model"], "large");
    terminal.send("/model sm");
    terminal.expect("› chat/small");
    terminal.send("\x15");
    assert_has(reply(&terminal, "/model chat/smal"), "does not list smal");
}

#[test]
fn init_asks_for_instructions_and_clear_keeps_the_scrollback() {
    let sandbox = Sandbox::new();
    let terminal = Terminal::ready(&sandbox, &[]);
    let task = sent(&sandbox, &terminal, "/init in German");
    assert!(task.contains("AGENTS.md") && task.ends_with("in German"), "{task}");
    terminal.enter("/clear");
    assert_has(terminal.finished("The session goes on"), "reply 0.");
    assert!(terminal.top_row().starts_with("The session goes on"));
}

#[test]
fn a_failed_turn_says_that_the_prompt_is_kept_and_an_empty_answer_is_named() {
    let sandbox = Sandbox::new();
    sandbox.server.script([respond(400, "{}").step(), say("")]);
    let terminal = Terminal::open(&sandbox, &["first"]);
    terminal.finished("Your prompt is kept");
    terminal.enter("go on");
    terminal.finished("answer is empty");
    assert_has(prompts(&sandbox).concat(), "first");
}
