//! The fixed prompt: its size, and that nothing changes it.

use crate::support::*;

#[test]
fn the_first_request_stays_within_the_budget_of_each_tool_list() {
    for (protocol, (list, budget)) in PROTOCOLS.into_iter().flat_map(|it| [(it, ("lean", 4500)), (it, ("full", 9000))])
    {
        let sandbox = Sandbox::new();
        sandbox.configure(json!({"tools": list, "model": format!("{protocol}/test")}));
        sandbox.turn(&[], []).exits(0);
        let size = sandbox.server.last().raw.len();
        assert!(size <= budget, "{protocol}, {list}: {size}");
    }
}

#[test]
fn each_request_starts_with_the_last_ones_bytes_whatever_the_session_uses() {
    for list in ["lean", "full"] {
        let (sandbox, site) = (Sandbox::new(), Server::start());
        site.script([respond(200, "page").step()]);
        let servers = json!({"clangd": {"extensions": ["c"], "wait": 60}});
        sandbox.configure(json!({"tools": list, "checks": ["test -e a.c"], "language_servers": servers}));
        sandbox.write(".skills/old/SKILL.md", "Old steps");
        sandbox.write(".termigo/commands/greet.md", "Greet $1");
        sandbox.commit_all();
        let tools = [
            ("find_tools", json!({"query": "sql"})),
            ("write", json!({"path": "a.c", "content": "int a;\n"})),
            ("code_search", json!({"query": "a"})),
            ("use_tool", json!({"name": "repo_map"})),
            ("remember", json!({"fact": "first fact"})),
            ("save_skill", json!({"name": "new", "description": "New", "content": "Steps"})),
            ("use_skill", json!({"name": "new"})),
            ("task", json!({"prompt": "help", "worktree": true})),
            ("web_fetch", json!({"url": site.url})),
            ("run_sql", json!({"database": "a.db", "query": "create table t(a)"})),
            ("verify", json!({})),
        ];
        let count = tools.len();
        let steps = tools.into_iter().map(|(name, arguments)| call(name, arguments)).collect();
        let run = sandbox.turn(
            &["--auto", "--yolo"],
            by_prompt([("go", steps), ("help", vec![]), ("NONE.", vec![say("- learnt")])]),
        );
        (0..count).for_each(|at| drop(run.ok(at)));
        for prompt in [
            "/remember second fact",
            "/skill old",
            "/flush",
            "/greet you",
            "/review",
            "/plan more",
            "/build",
            "/commit",
        ] {
            sandbox.slash(prompt);
        }
        let requests: Vec<_> = sandbox.server.requests().into_iter().filter(|request| request.is_for("go")).collect();
        assert_eq!(requests.len(), count + 5);
        for pair in requests.windows(2) {
            assert!(
                pair[1].raw.starts_with(pair[0].raw.strip_suffix("]}").unwrap()),
                "{}\n{}",
                pair[0].raw,
                pair[1].raw
            );
        }
        ["second fact", "Old steps", "learnt", "Greet you"]
            .iter()
            .for_each(|text| assert_has(&requests[count + 4].raw, text));
    }
}
