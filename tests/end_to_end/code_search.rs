//! `code_search` and `repo_map`.

use crate::support::*;

fn search(query: &str) -> Step {
    call("code_search", json!({"query": query}))
}

fn files(output: &str) -> Vec<&str> {
    output.lines().filter(|line| !line.starts_with([' ', '['])).map(|line| line.split(':').next().unwrap()).collect()
}

#[test]
fn words_find_identifiers_in_either_spelling_and_a_definition_beats_its_uses() {
    let sandbox = Sandbox::new();
    sandbox.write("a.js", "let x = 1\n\n// Tries again.\nfunction retryHTTPRequest(url) {\n  return url\n}\n");
    sandbox.write("b.py", "\u{feff}def parse_config_file(path):\r\n    return path\r\n");
    sandbox.write("user.js", "retryHTTPRequest(1)\n".repeat(50));
    sandbox.write("notes.md", "Größe und 配置文件\n");
    let found = sandbox.ok(search("where do we retry http requests?"));
    assert!(found.starts_with("a.js:3-6\n  4: function retryHTTPRequest(url) {\n"), "{found}");
    assert_eq!(files(&sandbox.ok(search("retryHTTPRequest"))), ["a.js", "user.js"]);
    assert_eq!(sandbox.ok(search("parseConfigFile")), "b.py:1-2\n  1: def parse_config_file(path):\n");
    for query in ["größe", "配置"] {
        assert_eq!(files(&sandbox.ok(search(query))), ["notes.md"]);
    }
    for query in ["\"NEAR( * OR zzz", "!!!"] {
        assert_eq!(sandbox.ok(search(query)), "No code has these words.");
    }
}

#[test]
fn the_index_lives_in_the_home_follows_changes_and_mends_itself() {
    let sandbox = Sandbox::new();
    sandbox.write("one.rs", "fn apple() {}\n");
    sandbox.write("two.rs", "fn apple_tree() {}\n");
    sandbox.turn(&[], [call("grep", json!({"pattern": "apple"}))]).ok(0);
    assert!(!sandbox.has("../.termigo/code"));
    let before = sandbox.tree();
    assert_eq!(files(&sandbox.ok(search("apple"))), ["one.rs", "two.rs"]);
    assert_eq!(sandbox.tree(), before);

    sandbox.shell("echo 'fn lemon() {}' >one.rs; mv two.rs three.rs");
    assert_eq!(files(&sandbox.ok(search("apple"))), ["three.rs"]);
    sandbox.shell("for index in ../.termigo/code/*.db; do yes | head -c 9000 >$index; done");
    let run = sandbox.turn(&[], [calls([("code_search", json!({"query": "lemon"})), ("repo_map", json!({}))])]);
    assert_eq!(files(&run.ok(0)), ["one.rs"]);
    assert_eq!(files(&run.ok(1)), ["one.rs", "three.rs"]);
}

#[test]
fn secrets_and_denied_ignored_and_generated_files_stay_out_even_under_yolo() {
    let sandbox = Sandbox::new();
    for name in [".env", "secrets/a.py", "build/a.py", "node_modules/a/a.js", "package-lock.json", "kept.py"] {
        sandbox.write(name, "zebra = 1\n");
    }
    sandbox.write("bundle.js", "zebra;".repeat(5000));
    sandbox.write(".gitignore", "build\n");
    assert_eq!(files(&sandbox.ok(search("zebra"))).len(), 2);
    assert_eq!(files(&sandbox.turn(&["--yolo", "--deny", "Read(secrets/**)"], [search("zebra")]).ok(0)), ["kept.py"]);
}

#[test]
fn a_first_index_of_many_files_shows_progress() {
    let sandbox = Sandbox::new();
    (0..2100).for_each(|number| sandbox.write(&format!("f{number}.go"), format!("func Name{number}() {{}}\n")));
    let run = sandbox.turn(&[], [search("Name2099"), search("Name7")]);
    assert_eq!(run.joined("tool_output"), "indexed 2000 of 2100 files\n");
    assert_eq!(files(&run.ok(0)), ["f2099.go"]);
}

#[test]
fn the_map_lists_the_definitions_of_each_language_and_nothing_else() {
    // The lines that define something end in a space.
    #[rustfmt::skip]
    let sources = [
        ("a.rs", "pub(crate) async fn load<T>() { \n    const INNER: u8 = 1;\n    let type_name = f();\n}\npub struct Reader; \nmacro_rules! shout { \npub const fn size() {} \nstatic mut COUNT: u8 = 0; \n// fn gone()\n"),
        ("a.py", "MAX_SIZE = 3 \nlower = 1\nclass Reader(Base): \n    async def load(self): \n        \"\"\"\n        class of things that load\n        \"\"\"\n"),
        ("a.ts", "export default async function* load() { \n  const inner = 1\n  if (x) {\n  describe('x', () => {\nexport interface Reader { \nclass Box extends Base { \n  private open(a: number): void { \nexport const shout = () => 1 \n"),
        ("a.go", "func (r *Reader) Load() error { \n\tvar inner int\n\tgo func() {\ntype Reader struct { \nfunc main() { \n"),
        ("a.cpp", "#define MAX_SIZE 3 \n#if defined(X)\nint declared(void);\nstatic struct item *load(int a) \n{\n    if (a) {\n    call(a,\nstruct item { \n} item_t; \nvoid Box::open() { \n"),
        ("A.java", "public final class Reader { \n    private static List<String> load(int a) { \n        return make(a,\n        for (int i = 0; i < 1; i++) {\n        } else if (a) {\n"),
        ("a.kt", "data class Reader(val a: Int) \nsuspend fun <T> String.shout() { \n    val inner = 1\n"),
        ("run", "#!/usr/bin/env bash\nload-all() { \nfunction shout { \necho \"f()\"\n"),
    ];
    for (name, source) in sources {
        let sandbox = Sandbox::new();
        sandbox.write(name, source);
        let map = sandbox.ok(call("repo_map", json!({})));
        let listed: Vec<usize> =
            map.lines().skip(1).map(|line| line.trim().split(':').next().unwrap().parse().unwrap()).collect();
        let wanted: Vec<_> =
            (1..).zip(source.lines()).filter(|(_, line)| line.ends_with(' ')).map(|(at, _)| at).collect();
        assert_eq!(listed, wanted, "{map}");
    }
}

#[test]
fn the_map_ranks_by_references_and_by_the_task_within_its_budget() {
    let sandbox = Sandbox::new();
    sandbox.write("src/zone.rs", "pub struct SharedState;\n");
    sandbox.write("src/invoice.rs", "pub fn round_invoice_total() { money::to_cents() }\n");
    sandbox.write("src/money.rs", "pub fn to_cents() {}\n");
    (0..60)
        .for_each(|n| sandbox.write(&format!("src/m{n}.rs"), format!("use zone::SharedState;\nfn step_{n}() {{}}\n")));
    let map = sandbox.ok(call("repo_map", json!({"max_tokens": 100})));
    assert_eq!(files(&map)[0], "src/zone.rs");
    assert!(map.len() < 340 && map.ends_with("more source files.]"), "{map}");

    sandbox.server.script([call("repo_map", json!({})), say("ok")]);
    let run = sandbox.run(&["--output-format", "stream-json", "-p", "the invoice total is rounded wrongly"]);
    assert_eq!(files(&run.ok(0))[..2], ["src/invoice.rs", "src/money.rs"]);
}

#[test]
fn grep_over_many_files_keeps_their_order_and_its_limit() {
    let sandbox = Sandbox::new();
    (0..1500).for_each(|number| sandbox.write(&format!("{number:04}.txt"), "needle in a haystack\n"));
    let found = sandbox.ok(call("grep", json!({"pattern": "needle"})));
    let names = files(&found);
    assert!(names.len() > 300 && names.iter().enumerate().all(|(at, name)| *name == format!("{at:04}.txt")), "{found}");
    assert!(found.ends_with("[There is more; narrow the search.]\n"));
}
