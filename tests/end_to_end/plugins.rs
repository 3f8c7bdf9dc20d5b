//! Installing plugins and skills, and what they then bring.

use crate::support::{release::archive, *};

const SKILL: &str = "---\ndescription: Greets people\n---\nRun ${CLAUDE_PLUGIN_ROOT}/hello.sh";

fn with_registry() -> Sandbox {
    let sandbox = Sandbox::new();
    let plugins =
        json!([{"name": "kit", "source": "./kit", "description": "A toolbox"}, {"name": "base", "source": "./base"}]);
    sandbox.write("../shop/.claude-plugin/marketplace.json", json!({"name": "shop", "plugins": plugins}).to_string());
    let server = json!({"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/s.py", "older"], "env": {"LOG": "${CLAUDE_PLUGIN_DATA}/log"}});
    let manifest = json!({"name": "kit", "version": "1.0.0", "dependencies": ["base"], "mcpServers": {"s": server}});
    sandbox.write("../shop/kit/.claude-plugin/plugin.json", manifest.to_string());
    sandbox.write("../shop/kit/s.py", include_str!("../fixtures/mcp_server.py"));
    sandbox.write("../shop/kit/commands/ship.md", "Ship $ARGUMENTS now");
    sandbox.write("../shop/kit/hello.sh", "echo from the hook");
    let hook = json!({"hooks": {"SessionStart": [{"hooks": [{"command": "sh ${CLAUDE_PLUGIN_ROOT}/hello.sh"}]}]}});
    sandbox.write("../shop/kit/hooks/hooks.json", hook.to_string());
    sandbox.write("../shop/base/skills/greet/SKILL.md", SKILL);
    sandbox.shell("cd ../shop; git init -q; git add -A; git -c user.name=t -c user.email=t@localhost commit -qm one");
    sandbox.run(&["plugin", "marketplace", "add", &format!("file://{}/shop", sandbox.home.display())]).exits(0);
    sandbox
}

#[test]
fn it_shows_what_will_run_and_installs_with_dependencies_only_on_a_yes() {
    let sandbox = with_registry();
    assert_has(sandbox.run(&["plugin", "search", "toolbox"]).stdout, "kit@shop");
    let shown = sandbox.run(&["plugin", "install", "kit"]).exits(1).stderr;
    for part in ["runs at SessionStart: sh", "MCP server s:", "skills: base:greet", "SHA-256", "--yes"] {
        assert_has(&shown, part);
    }
    assert_eq!(sandbox.shell("ls ../.termigo | grep -c -e fetching -e '^plugins$' || :"), "0\n");
    assert_eq!(
        sandbox.run_with_input(&["plugin", "install", "kit"], "yes\n").exits(0).stdout,
        "Installed kit, base.\n"
    );

    let run = sandbox
        .turn(&["--yolo"], [call("mcp__plugin_kit_s__look", json!({})), call("use_skill", json!({"name": "greet"}))]);
    assert_eq!(run.ok(0), "look ran");
    assert_has(run.ok(1), "/plugins/base/hello.sh");
    assert_has(sandbox.server.last().raw, "from the hook");
    for command in ["/kit:ship it", "/ship it"] {
        sandbox.server.script([say("ok")]);
        sandbox.run(&["-p", command]).exits(0);
        assert_has(sandbox.server.last().raw, "Ship it now");
    }
}

#[test]
fn an_update_asks_again_and_a_disabled_one_brings_nothing() {
    let sandbox = with_registry();
    let plugin = |words: &[&str]| sandbox.run(&[&["plugin"], words].concat());
    let request = || (sandbox.turn(&[], []).exits(0), sandbox.server.last().raw).1;
    plugin(&["install", "kit@shop", "--yes"]).exits(0);
    assert_has(plugin(&["update"]).exits(0).stdout, "kit is up to date");
    sandbox.shell(
        "cd ../shop; echo echo newer >kit/hello.sh; git -c user.name=t -c user.email=t@localhost commit -qam two",
    );
    plugin(&["update", "kit"]).exits(1);
    assert_has(request(), "from the hook");
    sandbox.write("../.termigo/plugins/kit/commands/ship.md", "my own words");
    plugin(&["update", "kit", "--yes"]).exits(0);
    assert_eq!(sandbox.shell("cat ../.termigo/plugin-data/kit/edited-*/commands/ship.md"), "my own words");
    assert_has(request(), "newer");

    assert_has(plugin(&["remove", "base"]).exits(1).stderr, "kit needs base");
    assert_has(sandbox.run(&["-p", "/plugins disable kit"]).stdout, "Disabled kit");
    assert_lacks(request(), "newer");
    ["base", "kit"].iter().for_each(|name| drop(plugin(&["remove", name]).exits(0)));
    assert_eq!(sandbox.shell("ls ../.termigo/plugins"), "");
}

#[test]
fn a_skill_is_pinned_by_its_archive_or_by_its_files() {
    let sandbox = Sandbox::new();
    sandbox.write("../greet/SKILL.md", SKILL);
    sandbox.shell("cd ..; python3 -m zipfile -c greet.zip greet; tar czf greet.tgz greet");
    let install = |source: &str, digest: &str| sandbox.run(&["skill", "install", source, "--yes", "--sha256", digest]);
    let said = install("../greet", "00").exits(1).stderr;
    let of_files = &said[said.find("SHA-256 is ").unwrap() + 11..][..64];
    let site = Server::start();
    site.script([respond(200, sandbox.bytes("../greet.zip")).step()]);
    let (url, of_archive) = (format!("{}/greet.zip", site.url), sandbox.shell("sha256sum ../greet.tgz"));
    for (source, digest) in [("../greet", of_files), (&url, of_files), ("../greet.tgz", &of_archive[..64])] {
        install(source, digest).exits(0);
        assert_has(sandbox.run(&["skill"]).stdout, "greet\n  Greets people");
        assert_has(sandbox.run(&["skill", "update"]).stdout, "pinned");
        sandbox.run(&["skill", "remove", "greet"]).exits(0);
    }
}

#[test]
fn nothing_is_written_outside_its_folder_or_without_bound() {
    let sandbox = Sandbox::new();
    let refusal = |source: &str| sandbox.run(&["plugin", "install", source, "--yes"]).exits(1).stderr;
    let outside = sandbox.path("escaped").display().to_string();
    for (name, content, cause) in
        [("../../../work/escaped", "x", "outside"), (&outside, "x", "outside"), ("a", "->../..", "link")]
    {
        sandbox.write("../bad.tgz", archive(&[("SKILL.md".into(), SKILL.into()), (name.into(), content.into())]));
        assert_has(refusal("../bad.tgz"), cause);
    }
    let zip = |name: &str, content: &str| {
        let script = format!("import zipfile; zipfile.ZipFile('../bad.zip', 'w', 8).writestr('{name}', {content})");
        sandbox.shell(&format!("python3 -c \"{script}\""));
        refusal("../bad.zip")
    };
    assert_has(zip("../../../work/escaped", "b'x'"), "outside");
    assert_has(zip("SKILL.md", "bytes(140 << 20)"), "larger than 128 MiB");
    sandbox.write("../own/SKILL.md", SKILL);
    sandbox.shell("ln -s ../.termigo/config.json ../own/stolen");
    assert_has(refusal("../own"), "leads out");
    sandbox.write("../named/.claude-plugin/plugin.json", r#"{"name": "../../work/escaped"}"#);
    assert_has(refusal("../named"), "may hold only");
    assert_eq!(sandbox.shell("ls . ../.termigo"), ".:\n\n../.termigo:\nconfig.json\n");
}

#[test]
fn an_agent_whose_description_runs_on_loads_with_its_limits() {
    let sandbox = Sandbox::new();
    let head = "description: Use it when: asked.\n\n<example>\nuser: \"Check it\"\nContext: a: b\n</example>\n\ntools: [\"Read\"]";
    sandbox.write("../kit/agents/checker.md", format!("---\nname: checker\n{head}\n---\nCheck."));
    sandbox.run(&["plugin", "install", "../kit", "--yes"]).exits(0);
    sandbox
        .turn(&[], [call("task", json!({"prompt": "go on", "agent": "kit:checker"})), write("a", "a"), say("no")])
        .ok(0);
    assert!(!sandbox.has("a"));
}
