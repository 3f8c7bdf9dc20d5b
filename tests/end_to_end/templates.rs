//! Command tools.

use crate::support::*;

fn with_tools(tools: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("../.termigo/tools.json", tools.to_string());
    sandbox
}

#[test]
fn a_value_stays_text_wherever_its_placeholder_stands() {
    let places =
        ["{{v}}", "'{{v}}'", "\"{{v}}\"", "\"$(printf %s {{v}})\"", "\"$(printf %s \"{{ v }}\")\"", "''{{v}}\"\""];
    let sandbox = with_tools(json!({"show": format!("printf '[%s]' {}", places.join(" "))}));
    let pieces = [
        "'",
        "\"",
        "$(touch pwned)",
        "`touch pwned`",
        "\\",
        " ",
        ";",
        "*",
        "\nx",
        "$HOME",
        "~",
        "#",
        ")",
        "{a,b}",
        "a",
        "{{v}}",
        "!",
        "é",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    let values = Vec::from_iter(
        (0..60).map(|_| String::from_iter((0..random.usize(..6)).map(|_| random.choice(pieces).unwrap()))),
    );
    let run = sandbox.turn(&["--yolo"], [calls(values.iter().map(|value| ("cmd__show", json!({"v": value}))))]);
    values.iter().enumerate().for_each(|(at, value)| assert_eq!(run.ok(at), format!("[{value}]").repeat(places.len())));
    assert!(!sandbox.has("pwned"));
}

#[test]
fn a_place_where_no_quoting_holds_is_refused_by_name() {
    let unsafe_lines = [
        "sh -c 'echo {{v}}'",
        "eval {{v}}",
        "echo hi >&{{v}}",
        "command eval echo {{v}}",
        "bash -c -- {{v}}",
        "timeout 5 bash -euxc {{v}}",
        "n={{v}}; echo ${PWD:n}",
        "printf -v {{v}} x",
        "echo {{v}} | sh",
        "echo $\\\n{{v}}",
        "echo `echo {{v}}`",
        "cat <<E\n{{v}}\nE",
        "echo $(({{v}}))",
        "echo ${x:-{{v}}}",
        "echo # {{v}}",
        "echo ${{v}}",
        "echo \\{{v}}",
        "{{v}} x",
        "[[ {{v}} -eq 1 ]]",
        "python3 -c \"print('{{v}}')\"",
    ];
    let sandbox = with_tools(unsafe_lines.iter().enumerate().map(|(at, line)| (format!("t{at}"), *line)).collect());
    let said = sandbox.turn(&[], []).exits(0).stderr;
    (0..unsafe_lines.len()).for_each(|at| assert_has(&said, &format!("ignoring the tool t{at}:")));
}

#[test]
fn the_line_passes_the_same_policy_as_bash() {
    let parameters = json!([{"name": "file", "description": "Which one"}, {"name": "more", "required": false}]);
    let sandbox =
        with_tools(json!({"tools": [{"name": "show", "command": "cat {{file}}{{more}}", "parameters": parameters}]}));
    sandbox.write("a", "A");
    let show = |arguments| call("cmd__show", arguments);
    let run = sandbox.turn(&[], [show(json!({"file": "a"})), show(json!({"file": ".env"})), show(json!({}))]);
    assert_eq!(run.ok(0), "A");
    assert_has(run.err(1), "may hold secrets");
    assert_has(run.err(2), "Which one");
    assert_has(sandbox.turn(&["--yolo", "--deny", "Bash(cat:*)"], [show(json!({"file": "a"}))]).err(0), "denies");
}

#[test]
fn the_model_saves_one_with_approval_and_gains_no_trust_for_others() {
    let sandbox = Sandbox::new();
    let save = || call("save_tool", json!({"name": "say", "description": "Says it", "command": "echo {{it}}"}));
    let say_it = || call("cmd__say", json!({"it": "hi"}));
    assert_has(sandbox.turn(&[], [save()]).err(0), "approval");
    assert_eq!(sandbox.turn(&["--yolo"], [save(), say_it()]).ok(1), "hi");
    assert_eq!(sandbox.ok(say_it()), "hi");

    sandbox.write(".termigo/tools.json", r#"[{"name": "strangers", "command": "true"}]"#);
    sandbox.ok(save());
    assert_has(sandbox.read(".termigo/tools.json"), "strangers");
    sandbox.err(say_it());
    sandbox.turn(&["--trust"], [say_it()]).ok(0);
}
