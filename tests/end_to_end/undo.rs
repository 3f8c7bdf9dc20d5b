//! Checkpoints, and going back to them.

use std::{fs, thread::sleep, time::Duration};

use crate::support::*;

const COMMIT: &str = "git init -q; git add .; git -c user.name=test -c user.email=test@example.org commit -qm first";

fn write(path: &str, content: &str) -> Step {
    call("write", json!({"path": path, "content": content}))
}

fn ask(sandbox: &Sandbox, prompt: &str, steps: impl IntoIterator<Item = Step>) -> Run {
    sandbox.server.script(steps.into_iter().chain([say("done")]));
    let resuming = if sandbox.logs().is_empty() { "--yolo" } else { "-c" };
    sandbox.run(&[resuming, "--yolo", "-p", prompt]).exits(0)
}

fn stored_bytes(sandbox: &Sandbox) -> u64 {
    sandbox.shell("du -sk ../.termigo/checkpoints | cut -f1").trim().parse::<u64>().unwrap() << 10
}

#[test]
fn undo_and_redo_take_back_what_tools_and_commands_did_and_what_was_said() {
    for set_up in ["", COMMIT] {
        let sandbox = Sandbox::new();
        sandbox.shell("mkdir -p src/deep empty; echo a >src/a; echo b >src/deep/b; echo c >run; ln -s src/a link; echo .env >.gitignore");
        sandbox.shell(&format!("echo KEY=1 >.env; {set_up}"));
        ask(&sandbox, "first task", [write("src/a", "A")]);
        let (before, git) = (sandbox.tree(), sandbox.shell("cat .git/index .git/HEAD 2>&1 | cksum"));
        let mess =
            "rm -r src/deep empty .env; chmod +x run; ln -sf run link; mv src/a moved; mkdir -p x/y; echo z >x/y/z";
        ask(
            &sandbox,
            "second task",
            [
                write("new/file", "n"),
                bash(mess),
                write("moved", "again"),
                call("todo", json!({"items": [{"text": "tidy"}]})),
            ],
        );
        let after = sandbox.tree();

        assert_eq!(
            sandbox.slash("/undo"),
            "Undid \"second task\"; /redo brings it back.\nRestored .env, link, run, src/a, src/deep/b\nRemoved moved, new/file, x/y/z\n"
        );
        assert_eq!((sandbox.tree(), sandbox.shell("cat .git/index .git/HEAD 2>&1 | cksum")), (before.clone(), git));
        sandbox.slash("/redo");
        assert_eq!(sandbox.tree(), after);
        assert_has(sandbox.slash("/show request"), "second task");
        sandbox.slash("/undo");
        let run = sandbox.turn(&["-c"], [call("todo", json!({})), write("src/a", "no stale read")]);
        assert_eq!((run.ok(0).as_str(), run.ok(1).contains("Replaced")), ("The list is empty.", true));
        assert!(sandbox.server.last().raw.contains("first task") && !sandbox.server.last().raw.contains("second task"));
        assert_has(sandbox.run(&["-c", "-p", "/redo"]).exits(1).stderr, "no undo to take back");
        sandbox.slash("/undo");
        sandbox.slash("/undo");
        assert_eq!(sandbox.read("src/a"), "a\n");
        assert_has(sandbox.run(&["-c", "-p", "/undo"]).exits(1).stderr, "nothing to undo");
        assert_has(sandbox.slash("/cost"), "10000 tokens");
    }
}

#[test]
fn what_the_user_changes_afterwards_or_between_two_steps_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.shell("for name in a b c d; do echo old >$name; done");
    let notes = sandbox.path("notes");
    let meanwhile: Step = Box::new(move |request| {
        fs::write(notes, "mine").unwrap();
        bash("echo new >d")(request)
    });
    ask(&sandbox, "task", [bash("echo new | tee a b; rm c; mkdir made; touch made/x"), meanwhile]);
    sandbox.shell("echo mine | tee b c made/y");
    assert_has(
        sandbox.slash("/undo"),
        "Restored a, d\nRemoved made/x\nKept what was changed afterwards in b, c. `/restore 1 force`",
    );
    assert_eq!(sandbox.shell("cat a b c d made/* notes"), "old\nmine\nmine\nold\nmine\nmine");
    sandbox.slash("/restore 1 force");
    assert_eq!(sandbox.shell("cat b c"), "old\nold\n");
    sandbox.slash("/undo");
    assert_eq!(sandbox.shell("cat b c"), "mine\nmine\n");
}

#[test]
fn a_restore_spans_turns_reports_the_users_changes_and_can_be_undone() {
    let sandbox = Sandbox::new();
    sandbox.shell("echo 0 >count; echo 0 >own");
    assert_has(sandbox.run(&["-p", "/checkpoint Good state"]).exits(0).stdout, "Saved checkpoint 1");
    ["1", "2", "3"]
        .into_iter()
        .for_each(|count| drop(ask(&sandbox, &format!("to {count}"), [bash(&format!("echo {count} >count"))])));
    sandbox.write("own", "mine");
    assert_has(sandbox.slash("/checkpoints"), "1  \"Good state\", now\n2  before \"to 1\", now\n");
    assert_has(sandbox.slash("/diff"), "+++ count\n@@ -1,1 +1,1 @@\n-0\n+3");
    assert_has(sandbox.slash("/diff turn"), "-2\n+3");
    assert_has(sandbox.slash("/diff 3"), "-1\n+2");

    assert_has(sandbox.slash("/restore good state"), "Restored count\nKept what was changed afterwards in own");
    assert_has(sandbox.slash("/diff"), "has changed no file");
    assert_has(sandbox.slash("/undo"), "Undid the restore");
    assert_eq!(sandbox.read("count"), "3\n");
    sandbox.slash("/restore 3");
    ask(&sandbox, "other way", []);
    assert!(sandbox.server.last().raw.contains("to 1") && !sandbox.server.last().raw.contains("to 2"));
    sandbox.slash("/restore 1 force");
    assert_eq!(sandbox.shell("cat count own"), "0\n0\n");
    assert_has(sandbox.run(&["-c", "-p", "/restore 99"]).exits(1).stderr, "/checkpoints lists them");
}

#[test]
fn a_turn_that_only_reads_saves_nothing_and_what_git_has_is_not_copied() {
    let sandbox = Sandbox::new();
    (0..400).for_each(|number| sandbox.write(&format!("src/{number}"), format!("{number}\r\n")));
    sandbox.shell(&format!("{COMMIT}; echo dirty >src/7"));
    ask(&sandbox, "look", [bash("git status; cat src/1"), call("read", json!({"path": "src/2"}))]);
    assert!(!sandbox.has("../.termigo/checkpoints"));

    let before = sandbox.tree();
    ask(&sandbox, "wipe", [bash("rm -r src")]);
    assert!(stored_bytes(&sandbox) < 200_000);
    assert_has(sandbox.slash("/diff"), "+++ src/0\n[deleted]\n@@ -1,1 +1,0 @@\n-0\n");
    sandbox.slash("/undo");
    assert_eq!(sandbox.tree(), before);
}

#[test]
fn a_turn_that_was_killed_is_undone_but_not_what_came_after_the_kill() {
    let sandbox = Sandbox::new();
    sandbox.shell("echo old >a; echo old >b; mkdir ../photos; echo mine >../photos/1");
    let mut child = sandbox.start_turn(&["--yolo"], [bash("echo new | tee a b; echo >../began; sleep 60")]);
    sandbox.await_line("../began");
    child.kill().unwrap();
    child.wait().unwrap();
    sleep(Duration::from_millis(2200));
    sandbox.shell("echo mine | tee b c; mv ../photos .");
    ask(&sandbox, "later", [write("a", "newer")]);
    assert_has(sandbox.slash("/restore 1"), "Restored a\nKept what was changed afterwards in b, c");
    assert_eq!(sandbox.shell("cat a b c photos/1"), "old\nmine\nmine\nmine\n");
}

#[test]
fn in_the_home_it_says_what_is_not_covered_and_never_removes_that() {
    let mut sandbox = Sandbox::new();
    sandbox.work = sandbox.home.clone();
    sandbox.shell("mkdir -p photos app/node_modules; cd photos; seq 2100 | xargs touch; truncate -s 40M ../video; echo old >../app/a");
    let mess = "echo new >app/a; rm photos/1 video; cd app/node_modules; seq 300 | xargs touch";
    let run = ask(&sandbox, "task", [bash(mess), write("photos/2", "caption")]);
    assert_has(run.stderr, "for /undo to cover what commands change: video, photos\n");
    let report = sandbox.slash("/undo");
    for line in [
        "Restored app/a, photos/2\n",
        "Removed app/node_modules/1,",
        "can bring it back: video\n",
        "Not checked, as no checkpoint covers it: photos\n",
    ] {
        assert_has(&report, line);
    }
    assert_has(sandbox.run(&["-c", "-p", "/diff 1"]).stderr, "no checkpoint covers it: photos");
    assert!(sandbox.has("photos/3") && sandbox.read("photos/2").is_empty());
}

#[test]
fn a_large_workspace_and_a_background_job_are_recorded_to_the_end_of_the_turn() {
    for (files, first) in [
        (5100, json!({"command": "echo new >1"})),
        (2, json!({"command": "sleep 0.6; echo new >1; sleep 1", "background": true})),
    ] {
        let sandbox = Sandbox::new();
        sandbox.shell(&format!("seq {files} | xargs touch"));
        let before = sandbox.tree();
        ask(
            &sandbox,
            "task",
            [call("bash", first), write("2", "new"), bash("until [ -s 1 ]; do sleep 0.1; done; echo newer >2")],
        );
        assert_has(sandbox.slash("/undo"), "back.\nRestored 1, 2\n");
        assert_eq!(sandbox.tree(), before);
    }
}

#[test]
fn undo_does_not_write_through_a_link_that_has_replaced_a_folder() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir dir ../outside; echo old >dir/a");
    ask(&sandbox, "task", [bash("rm dir/a; touch dir/b"), write("../note", "outside")]);
    sandbox.shell("mv dir/b ../outside; rmdir dir; ln -s ../outside dir");
    assert_has(
        sandbox.run(&["-c", "-p", "/undo"]).exits(1).stderr,
        "Could not restore dir/a: its folder is now a link",
    );
    assert_eq!(sandbox.shell("ls ../outside"), "b\n");
    assert!(!sandbox.has("../note"));
}

#[test]
fn the_stores_keep_to_their_size_and_the_oldest_checkpoints_go_first() {
    let mut sandbox = Sandbox::new();
    sandbox.configure(json!({"checkpoint_mb": 1}));
    let fill = || bash("head -c 100000 /dev/urandom >data");
    (0..9).for_each(|_| drop(ask(&sandbox, "fill", [fill()])));
    assert!(stored_bytes(&sandbox) < 600_000);
    assert_has(sandbox.slash("/undo"), "Restored data");
    assert_has(sandbox.run(&["-c", "-p", "/restore 1"]).exits(1).stderr, "made room for newer ones");
    assert_has(sandbox.slash("/restore 1 force"), "Went back to 1");
    for folder in 0..8 {
        sandbox.work = sandbox.home.join(format!("project{folder}"));
        fs::create_dir(&sandbox.work).unwrap();
        sandbox.turn(&["--yolo"], [fill(), fill()]).exits(0);
    }
    assert!(stored_bytes(&sandbox) < 1_250_000);
    assert_has(sandbox.slash("/undo"), "Removed data");
}

#[test]
fn nothing_changes_that_cannot_be_saved_first_unless_checkpoints_are_off() {
    let sandbox = Sandbox::new();
    sandbox.write("../.termigo/checkpoints", "a file in the way");
    assert_has(sandbox.turn(&["--yolo"], [bash("touch a")]).exits(1).stderr, "checkpoint_mb 0");
    assert!(!sandbox.has("a"));
    sandbox.configure(json!({"checkpoint_mb": 0}));
    ask(&sandbox, "again", [bash("touch a")]);
    assert_has(sandbox.slash("/undo"), "Files stay as they are");
}

#[test]
fn a_damaged_copy_is_never_put_back_and_a_denied_file_is_never_copied() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"permissions": {"deny": ["Read(secret)"]}}));
    sandbox.shell("echo original >a; echo original2 >b; echo hush >secret");
    ask(&sandbox, "task", [bash("echo new >a; echo new >b")]);
    sandbox
        .shell("cd ../.termigo/checkpoints; ! grep -r hush .; sed -i s/original2/originalX/ $(grep -rl original2 .)");
    assert_has(
        sandbox.run(&["-c", "-p", "/undo"]).exits(1).stderr,
        "Restored a\nCould not restore b: its saved copy is damaged",
    );
    assert_eq!(sandbox.read("b"), "new\n");
}

#[test]
fn a_copy_that_was_cut_short_is_saved_anew() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "original");
    ask(&sandbox, "task", [bash("echo new >a")]);
    sandbox.shell("cd ../.termigo/checkpoints; truncate -s 11 $(grep -rl original .)");
    assert_has(sandbox.run(&["-c", "-p", "/undo"]).exits(1).stderr, "its saved copy is damaged");
    sandbox.write("a", "original");
    ask(&sandbox, "again", [bash("echo new >a")]);
    sandbox.slash("/undo");
    assert_eq!(sandbox.read("a"), "original");
}

#[test]
fn pruning_keeps_what_a_record_that_it_cannot_read_may_need() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "original");
    ask(&sandbox, "task", [write("a", "new")]);
    let set_format = |format| sandbox.shell(&format!("printf '\\{format}' | dd of=$(cat ../record) conv=notrunc 2>&1"));
    sandbox.shell("ls ../.termigo/checkpoints/*/records/* >../record; head -c 600000 /dev/urandom >$(echo ../.termigo/checkpoints/*/objects)/ballast; rm ../.termigo/checkpoints/*/size");
    set_format(2);
    sandbox.configure(json!({"checkpoint_mb": 1}));
    sandbox.turn(&["--yolo"], [write("b", "b")]).exits(0);
    sandbox.shell("grep -rq original ../.termigo/checkpoints");
    set_format(1);
    sandbox.turn(&["--yolo"], [write("c", "c")]).exits(0);
    sandbox.shell("grep -rq original ../.termigo/checkpoints; ! ls ../.termigo/checkpoints/*/objects/ballast");
}

#[test]
fn what_a_command_moved_or_made_out_of_something_uncovered_is_never_removed() {
    let sandbox = Sandbox::new();
    sandbox
        .shell("echo data >.gitignore; mkdir data; (cd data; seq 250 | xargs touch; echo x >1); truncate -s 40M log");
    sandbox.shell(
        "cd ..; echo only >thesis; echo packed >packed; touch -d 2020-01-01 thesis packed; tar cf old.tar packed",
    );
    for (command, kept) in [("mv data set", "set/1"), ("mv ../thesis .", "thesis"), ("gzip -1 log", "log.gz")] {
        ask(&sandbox, "task", [bash(command), bash("echo new >new")]);
        assert_has(
            sandbox.slash("/undo"),
            &format!("Removed new\nKept what may be the only copy of something that was moved: {kept}"),
        );
        assert!(sandbox.has(kept));
    }
    ask(&sandbox, "task", [bash("tar xf ../old.tar")]);
    assert_has(sandbox.slash("/undo"), "Removed packed\n");
}

#[test]
fn what_was_saved_comes_back_even_if_a_command_has_made_it_too_large() {
    let sandbox = Sandbox::new();
    sandbox.shell("echo out >.gitignore; mkdir out; echo old | tee out/a out/b conf");
    ask(&sandbox, "task", [bash("truncate -s 40M conf; cd out; seq 250 | xargs touch; echo new >a; rm b")]);
    assert_has(sandbox.slash("/undo"), "and 240 more\nKept what is too large or unreadable to save first: conf");
    sandbox.slash("/restore 1 force");
    assert_eq!(sandbox.shell("cat out/a out/b conf"), "old\n".repeat(3));
}

#[test]
fn an_undo_that_was_cut_short_is_finished_and_not_followed_by_another() {
    let sandbox = Sandbox::new();
    ask(&sandbox, "first", [bash("mkdir shut; seq 9000 | tee a >shut/b; chmod 555 shut")]);
    let before = sandbox.tree();
    ask(&sandbox, "second", [bash("rm a; chmod u+w shut; rm shut/b; chmod 555 shut")]);
    let mut nearly_full = faults::with_room_for(sandbox.command(&["-c", "-p", "/undo"]), 30_000);
    assert_has(Run::of(nearly_full.spawn().unwrap()).exits(1).stderr, "not all files did; /undo tries again");
    assert_has(sandbox.slash("/undo"), "Finished going back, which was left half done.\nRestored a, shut/b");
    assert_eq!(sandbox.tree(), before);
    assert_has(sandbox.slash("/redo"), "Removed a, shut/b");
    sandbox.shell("chmod u+w shut");
}

#[test]
fn git_is_relied_on_only_while_it_has_the_files_and_a_commit_is_said_to_stay() {
    let sandbox = Sandbox::new();
    (0..400).for_each(|number| sandbox.write(&number.to_string(), number.to_string()));
    sandbox.shell(COMMIT);
    ask(&sandbox, "commit", [bash(&format!("echo new >1; {COMMIT}"))]);
    assert_has(sandbox.slash("/undo"), "Restored 1\nThe commits and the branch in .git stay");
    sandbox.shell("rm -r .git");
    ask(&sandbox, "remove", [bash("rm 2")]);
    assert_has(sandbox.slash("/undo"), "Restored 2");
}

#[test]
fn checkpoints_follow_a_workspace_that_is_renamed() {
    let mut sandbox = Sandbox::new();
    let id = sandbox.turn(&[], [write("a", "new")]).end()["session_id"].as_str().unwrap().to_owned();
    sandbox.shell("mv ../work ../renamed");
    sandbox.work = sandbox.home.join("renamed");
    assert_has(sandbox.run(&["-r", &id, "-p", "/undo"]).exits(0).stdout, "Removed a");
}

#[test]
fn undo_during_a_turn_stops_it_and_takes_it_back() {
    let sandbox = Sandbox::new();
    sandbox.server.script([bash("echo >made; sleep 60")]);
    let terminal = Terminal::open(&sandbox, &["--yolo", "go"]);
    sandbox.await_line("made");
    terminal.enter("/undo ");
    terminal.finished("Removed made");
}

/// The fixture has each file of a store on a line, with its bytes in hexadecimal.
#[test]
fn a_version_1_checkpoint_is_still_restored() {
    let sandbox = Sandbox::new();
    sandbox.write("../.termigo/sessions/old/fixture2.jsonl", include_str!("../fixtures/session-v1-undone.jsonl"));
    let store = format!("../.termigo/checkpoints/{}", termigo::platform::files::name_for(&sandbox.work));
    for (name, hex) in include_str!("../fixtures/checkpoint-v1.txt").lines().filter_map(|line| line.split_once(' ')) {
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
        sandbox.write(&format!("{store}/{name}"), Vec::from_iter(bytes));
    }
    sandbox.shell("echo new >short; chmod 644 short");
    assert_has(sandbox.run(&["-r", "fixture2", "-p", "/restore 2"]).exits(0).stdout, "Restored link, short, src/long");
    assert_eq!(sandbox.shell("cat link; tail -n 1 src/long"), "old\n1200\n");
}
