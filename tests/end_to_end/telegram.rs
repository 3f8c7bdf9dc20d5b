use nix::sys::signal::Signal;

use crate::support::{bot_api::*, *};

const ME: i64 = 7;

fn paired(flags: &[&str]) -> (Sandbox, BotApi, Daemon) {
    let mut sandbox = Sandbox::new();
    let api = BotApi::start(&mut sandbox);
    let mut bot = Daemon::start(&sandbox, &[&["telegram"], flags].concat());
    api.write(ME, &format!("/start {}", bot.line("/start ")));
    api.expect("This chat works in");
    (sandbox, api, bot)
}

#[test]
fn only_a_private_chat_with_the_one_time_code_is_heard() {
    let mut sandbox = Sandbox::new();
    let api = BotApi::start(&mut sandbox);
    let mut bot = Daemon::start(&sandbox, &["telegram"]);
    let start = format!("/start {}", bot.line("/start "));
    sandbox.server.script([say("Hello."), say("Second.")]);
    for (chat, text) in [
        (8, "do this"),
        (8, "/start 0123456789ab"),
        (-9, &start),
        (ME, &start),
        (8, &start),
        (8, "and this"),
        (ME, "hi"),
    ] {
        api.write(chat, text);
    }
    api.expect("Hello.");
    assert!(api.state().messages.iter().all(|message| message["chat_id"] == ME));
    assert_has(sandbox.run(&["telegram"]).exits(1).stderr, "another termigo runs this bot");

    sandbox.run(&["telegram", "unpair", "7"]).exits(0);
    api.write(ME, "still there?");
    let invitation = sandbox.run(&["telegram", "pair"]).exits(0).stdout;
    api.write(8, invitation.lines().find(|line| line.starts_with("/start")).unwrap());
    api.write(8, "hi");
    assert_eq!(api.expect("Second.")["chat_id"], 8);
    assert_eq!((sandbox.server.requests().len(), sandbox.run(&["telegram", "chats"]).stdout.trim()), (2, "8"));

    sandbox.set("TELEGRAM_BOT_TOKEN", "1:a-token-that-is-wrong");
    let refused = sandbox.run(&["telegram"]).exits(1).stderr;
    assert_has(&refused, "does not know this bot's token");
    assert_lacks(refused, "is-wrong");
}

#[test]
fn progress_is_one_message_and_approvals_are_buttons() {
    let (sandbox, api, _bot) = paired(&[]);
    sandbox.server.script([
        write("a.txt", "one\n"),
        bash("touch '<b>'"),
        bash("touch c"),
        say("All **done** in `a.txt`."),
    ]);
    api.write(ME, "go");
    let question = api.expect("touch '<b>'\nAlways saves");
    api.press(8, &question, "Once");
    api.press(ME, &question, "Once");
    api.expect("touch c\nAlways saves");
    api.press(ME, &question, "Once");
    wait_until("the old button is refused", || api.state().toasts == ["Once", "That is over already."]);
    api.write(ME, "No, not that");
    let answer = api.expect("All done in a.txt.");
    assert_eq!(
        answer["entities"],
        json!([{"type": "bold", "offset": 4, "length": 4}, {"type": "code", "offset": 12, "length": 5}])
    );
    assert!(sandbox.has("<b>") && !sandbox.has("c"));
    assert_eq!(api.expect("Done.")["text"], "Done.\n✓ write a.txt\n✓ bash touch '<b>'\n✗ bash touch c");
    // The greeting, two questions, the progress and the answer; none has a button left.
    let messages = api.state().messages.clone();
    assert!(
        messages.len() == 5 && messages.iter().all(|message| message["reply_markup"]["inline_keyboard"][0].is_null())
    );

    api.write(ME, "/undo");
    api.expect("Undid");
    assert!(!sandbox.has("a.txt"));
}

#[test]
fn long_answers_are_split_or_filed_and_a_throttle_is_waited_out() {
    let (sandbox, api, _bot) = paired(&[]);
    let (lines, huge) = ("😀 <i>_*[x]( & \n".repeat(400), "word ".repeat(5000));
    sandbox.server.script([say(&format!("```\n{lines}```\n{}\n\nlast", "`c` ".repeat(150))), say(&huge)]);
    api.state().throttle = Some(2);
    api.write(ME, "one");
    api.expect("last");
    let pieces: Vec<_> = api
        .state()
        .messages
        .iter()
        .filter(|it| it["entities"][0]["type"] == "pre")
        .map(|it| it["text"].to_string())
        .collect();
    assert_eq!((pieces.len(), pieces.concat().matches("😀 <i>_*[x]( &").count()), (2, 400));
    api.write(ME, "two");
    assert_eq!(api.expect("answer.txt")["content"], huge.trim());
}

#[test]
fn photos_come_in_and_files_go_out_but_no_secret() {
    let (sandbox, api, _bot) = paired(&[]);
    sandbox.write("report.txt", "the report");
    sandbox.write("other.txt", "the other");
    sandbox.write(".env", "A=hidden");
    sandbox.server.script([say("Here: ![](report.txt) ![](.env)"), say("Quoted.")]);
    for caption in [json!("what are these?"), Value::Null] {
        api.post(
            ME,
            json!({"photo": [{"file_id": "small"}, {"file_id": "large"}], "caption": caption, "media_group_id": "1"}),
        );
    }
    api.expect(".env is secret");
    assert_eq!(sandbox.server.last().raw.matches("data:image/").count(), 2);
    api.write(ME, "/file other.txt");
    assert_eq!(api.expect("other.txt")["content"], "the other");
    assert_eq!(
        Vec::from_iter(api.state().messages.iter().filter_map(|it| it["name"].as_str())),
        ["report.txt", "other.txt"]
    );

    api.post(ME, json!({"text": "!touch a @.env", "forward_origin": {"type": "user"}}));
    api.expect("Quoted.");
    assert!(!sandbox.has("a"));
    assert_lacks(sandbox.server.last().raw, "A=hidden");
}

#[test]
fn a_restart_neither_drops_nor_repeats_a_task() {
    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        let (sandbox, api, bot) = paired(&["--yolo"]);
        api.state().is_forgetful = true;
        sandbox.server.script([bash("echo ran >>log; sleep 300"), say("First is done."), say("Second is done.")]);
        api.write(ME, "first task");
        api.write(ME, "second task");
        sandbox.await_line("log");
        api.expect("Queued");
        bot.stop(signal);
        std::thread::sleep(std::time::Duration::from_secs(1));

        let _bot = Daemon::start(&sandbox, &["telegram", "--yolo"]);
        ["goes on with: first task", "First is done.", "Second is done."]
            .iter()
            .for_each(|text| drop(api.expect(text)));
        let last = sandbox.server.last().raw;
        assert_eq!(
            [last.matches("first task").count(), last.matches("second task").count(), sandbox.server.requests().len()],
            [1, 1, 3]
        );
        assert_eq!(sandbox.read("log"), "ran\n");
    }
}

#[test]
fn stop_new_and_scheduled_prompts_work_from_the_chat() {
    let (sandbox, api, _bot) = paired(&["--yolo"]);
    sandbox.server.script([bash("sleep 300"), say("Afresh."), say("The disk is fine.")]);
    api.write(ME, "wait");
    let progress = api.expect("• bash sleep 300");
    api.write(ME, "/status");
    api.expect("approval  yolo");
    api.press(ME, &progress, "Stop");
    api.expect("Stopped.");
    api.write(ME, "/new");
    api.expect("This is a new session");
    api.write(ME, "hello");
    api.expect("Afresh.");
    assert_lacks(sandbox.server.last().raw, "sleep 300");
    api.write(ME, "/schedule in 1s check the disk");
    api.expect("The disk is fine.");
    assert_has(api.expect("Scheduled, in session")["text"].as_str().unwrap(), "check the disk");
}

#[test]
fn words_answer_only_the_question_that_they_are_for() {
    let (sandbox, api, _bot) = paired(&[]);
    sandbox.server.script([
        bash("touch first"),
        bash("touch second"),
        say("2*3*4 in __init__.py is *so*."),
        say("Two."),
    ]);
    api.write(ME, "go");
    let first = api.expect("touch first\nAlways");
    api.write(ME, "/schedule in 1s other");
    api.expect("touch second\nAlways");
    api.write(ME, "yes");
    api.expect("not clear which question");
    api.post(ME, json!({"text": "Yes.", "reply_to_message": first}));
    api.expect("2*3*4 in __init__.py is so.");
    assert!(sandbox.has("first") && !sandbox.has("second"));
    api.write(ME, "No.");
    api.expect("Two.");
}

#[test]
fn a_task_waits_for_its_session_and_an_undo_in_a_turn_is_reported() {
    let (sandbox, api, bot) = paired(&["--yolo"]);
    sandbox.server.script([write("a", ""), bash("echo >began; sleep 300")]);
    api.write(ME, "go");
    sandbox.await_line("began");
    api.write(ME, "/undo");
    api.expect("Undid \"go\"");
    std::thread::sleep(std::time::Duration::from_secs(1));
    bot.stop(Signal::SIGTERM);

    let held = sandbox.start_turn(&["-c", "--yolo"], [bash("echo >held; until [ -e free ]; do sleep 0.1; done")]);
    sandbox.await_line("held");
    let _bot = Daemon::start(&sandbox, &["telegram"]);
    api.write(ME, "later");
    api.expect("your task waits");
    sandbox.server.script([say("done"), say("At last.")]);
    sandbox.write("free", "");
    Run::of(held).exits(0);
    api.expect("At last.");
}
