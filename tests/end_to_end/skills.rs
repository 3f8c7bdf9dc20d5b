//! Skills and commands from Markdown files, and the commands that stand for a task.

use crate::support::*;

fn skill(description: &str, body: &str) -> String {
    format!("---\ndescription: {description}\n---\n{body}\n")
}

fn load(name: &str) -> Step {
    call("use_skill", json!({"name": name}))
}

fn asked(sandbox: &Sandbox, prompt: &str) -> String {
    sandbox.server.script([say("ok")]);
    sandbox.run(&["-p", prompt]).exits(0);
    sandbox.server.last().body["messages"][1]["content"].as_str().unwrap().into()
}

#[test]
fn skills_come_from_every_usual_place_with_only_their_descriptions_in_the_prompt() {
    let sandbox = Sandbox::new();
    let places = [
        ".termigo/skills",
        ".agents/skills",
        ".claude/skills/group",
        ".skills",
        "../.termigo/skills",
        "../.claude/skills",
        "../.agents/skills",
    ];
    for (number, place) in places.iter().enumerate() {
        sandbox.write(
            &format!("{place}/s{number}/SKILL.md"),
            skill(&format!("about {number}"), &format!("body {number}")),
        );
    }
    sandbox.write("../.claude/skills/s0/SKILL.md", skill("shadowed", ""));
    sandbox.write("../.claude/skills/s5/notes.txt", "bundled");
    sandbox.write("../.claude/skills/s5/.env", "A=1");
    let read = |name: &str| call("read", json!({"path": format!("~/.claude/skills/s5/{name}")}));
    let run = sandbox
        .turn(&[], [load("S5"), read("notes.txt"), read(".env"), write("~/.claude/skills/s5/new", "x"), load("abuot")]);
    let system = sandbox.server.last().system().to_owned();
    (0..places.len()).for_each(|number| assert_has(&system, &format!("- s{number}: about {number}")));
    assert_lacks(&system, "body");
    assert_lacks(&system, "shadowed");
    assert!(run.ok(0).ends_with("/.claude/skills/s5.\n\nbody 5"));
    assert_eq!(run.ok(1), "bundled");
    assert_has(run.err(2), "secrets");
    assert_has(run.err(3), "approval");
    assert_has(run.err(4), "no skill abuot");
}

#[test]
fn files_load_as_people_write_them_and_a_broken_one_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write(".skills/a/skill.MD", "\u{feff}\r\n--- \r\nName: a\r\nDescription: >\r\n  folded\r\n  text\r\nmetadata:\r\n  description: inner\r\n---\r\nA\r\n");
    sandbox.write(".skills/b/SKILL.md", "---\ndescription: Use when: it rains\nargument-hint: [x] [y]\n---\nB");
    sandbox.write(".skills/c/SKILL.md", "# No front matter\nC");
    sandbox.write(".skills/d/SKILL.md", "---\ndescription: never closed\n");
    sandbox.write("../notes.md", "private");
    sandbox.shell("mkdir .skills/e; ln -s ../../../notes.md .skills/e/SKILL.md; ln -s . .skills/loop");
    let run = sandbox.run(&["skill", "list"]).exits(0);
    assert_eq!(run.stdout, "a\n  folded text\nb\n  Use when: it rains\nc\n  No front matter\n");
    assert_has(&run.stderr, ".skills/d/SKILL.md: its front matter has no closing");
    assert_has(&run.stderr, ".skills/e/SKILL.md: it is denied, or a link");
}

#[test]
fn five_hundred_skills_stay_within_the_budget_and_are_found_by_a_search() {
    let sandbox = Sandbox::new();
    sandbox.turn(&[], []).exits(0);
    let bare = sandbox.server.last().raw.len();
    (0..500).for_each(|n| {
        sandbox.write(&format!(".skills/s{n}/SKILL.md"), skill(&format!("Does chore number {n} well"), "x"))
    });
    sandbox.write(".skills/zz/SKILL.md", skill("Rotates TLS certificates", "x"));
    sandbox.write(".skills/zy/SKILL.md", "---\ndescription: rotate keys\ndisable-model-invocation: true\n---\nx");
    let run = sandbox.turn(&[], [call("use_skill", json!({"query": "rotate a certificate"})), load("zy")]);
    assert_eq!(run.ok(0), "zz: Rotates TLS certificates\nLoad one by its name.");
    assert_has(run.err(1), "Only the user");
    let first = &sandbox.server.requests()[1];
    assert!(first.raw.len() < bare + 1750, "{}", first.raw.len() - bare);
    assert_has(first.system(), "more, which use_skill finds");
}

#[test]
fn the_agent_saves_a_skill_with_approval_and_the_user_scaffolds_and_loads_one() {
    let sandbox = Sandbox::new();
    let save = |name: &str| {
        call("save_skill", json!({"name": name, "description": "When: \"x\"\n---", "content": "Step one."}))
    };
    assert_has(sandbox.turn(&[], [save("ship")]).err(0), "approval");
    assert_has(sandbox.err(save("../up")), "small letters");
    sandbox.ok(save("ship"));
    assert_eq!(sandbox.slash("/skills"), "ship  When: \"x\" ---\n");
    assert_has(sandbox.slash("/skill ship"), "Loaded ship");
    sandbox.turn(&["-c"], []).exits(0);
    assert_has(sandbox.server.last().raw, "loaded this for what follows. Skill ship.");
    for prompt in ["/skill ship to staging", "/ship to staging"] {
        assert!(asked(&sandbox, prompt).ends_with(&format!("Step one.\n</instructions>\n\n{prompt}")));
    }
    assert_eq!(sandbox.run(&["skill", "new", "docs"]).exits(0).stdout, ".termigo/skills/docs/SKILL.md\n");
    assert_has(sandbox.run(&["skill", "new", "docs"]).exits(1).stderr, "exists already");
    assert_has(sandbox.run(&["skill", "show", "dosc"]).exits(1).stderr, "the nearest is docs");
}

#[test]
fn a_command_file_takes_arguments_and_can_neither_attach_a_file_nor_replace_a_command() {
    let sandbox = Sandbox::new();
    sandbox.write(
        ".claude/commands/git/fix-pr.md",
        "---\nargument-hint: N WHY\n---\nFix $1 for $2 ($ARGUMENTS) at $30, see @.env",
    );
    sandbox.write(".termigo/commands/undo.md", "never");
    sandbox.write(".env", "TOKEN=private");
    sandbox.write("mine", "attached");
    let text = asked(&sandbox, "/git:fix-pr 12 \"a $1\" @mine");
    assert_has(&text, "Fix 12 for a $1 (12 \"a $1\" @mine) at $30, see @.env");
    assert_has(&text, "attached");
    assert_lacks(&text, "private");
    assert_has(sandbox.slash("/help"), "N WHY Fix $1");
    assert_lacks(sandbox.slash("/help") + &sandbox.slash("/undo"), "never");
    assert_eq!(asked(&sandbox, "/api-v2 gives 404"), "/api-v2 gives 404");
}

#[test]
fn init_makes_working_files_and_replaces_none() {
    let sandbox = Sandbox::new();
    sandbox.write("go.mod", "module x\n");
    assert_has(sandbox.run(&["init"]).exits(0).stdout, "made AGENTS.md");
    assert_has(sandbox.read("AGENTS.md"), "- `go test ./...`");
    sandbox.write("AGENTS.md", "mine");
    assert_lacks(sandbox.run(&["init"]).exits(0).stdout, "made");
    assert_eq!(sandbox.read("AGENTS.md"), "mine");
    assert_has(asked(&sandbox, "/explain the parser"), "lines: the parser");
    assert_has(sandbox.server.last().system(), "- reviewer: Reviews");
}

#[test]
fn review_only_reads_and_commit_passes_the_gate() {
    let sandbox = Sandbox::new();
    assert_has(sandbox.run(&["-p", "/commit"]).exits(1).stderr, "no git repository");
    sandbox.commit_all();
    sandbox.write("a", "new\n");
    let slash = |flags: &[&str], command, steps: Vec<Step>| {
        sandbox.server.script(steps.into_iter().chain([say("done")]));
        sandbox.run(&[flags, &["--output-format", "stream-json", "-p", command]].concat()).exits(0)
    };
    let run = slash(&["--yolo"], "/review", vec![bash("git status --short"), write("a", "fixed")]);
    assert_eq!(run.ok(0), "?? a");
    assert_has(run.err(1), "read-only");
    sandbox.turn(&["-c"], [write("b", "x")]).ok(0);

    let commit = || vec![bash("git add a && git -c user.name=t -c user.email=t@localhost commit -qm 'Add a'")];
    assert_has(slash(&[], "/commit", commit()).err(0), "approval");
    slash(&["--approval", "all"], "/commit only a", commit()).ok(0);
    assert_has(sandbox.server.last().raw, "Do not push");
    assert_eq!(sandbox.shell("git log -1 --format=%s"), "Add a\n");
}
