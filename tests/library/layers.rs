use std::fs;

/// From the top. A module imports only from the rows below its own.
const LAYERS: &[&str] = &[
    "cli",
    "front",
    "host",
    "agent",
    "tools",
    "plugins",
    "hooks mcp panes",
    "checkpoint knowledge policy provider remote store system traces workspace",
    "auth",
    "jsonrpc net process",
    "config",
    "platform",
    "protocol",
];

/// The host, and what carries bytes.
const FOR_FRONT_ENDS: [&str; 7] = ["host", "auth", "jsonrpc", "net", "config", "platform", "protocol"];

fn depth(module: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.split(' ').any(|name| name == module))
}

/// The modules that `crate::a::...` and `crate::{a::..., b}` name.
fn imports(source: &str) -> Vec<String> {
    let name = |text: &str| text.trim_start().chars().take_while(|letter| letter.is_alphabetic()).collect();
    let mut found = Vec::new();
    for path in source.split("crate::").skip(1) {
        found.push(name(path));
        let mut nesting = 0;
        for (at, letter) in path.char_indices() {
            nesting += i32::from(letter == '{') - i32::from(letter == '}');
            match (nesting, letter) {
                (0, _) => break,
                (1, '{' | ',') => found.push(name(&path[at + 1..])),
                _ => {}
            }
        }
    }
    found.into_iter().filter(|name: &String| !name.is_empty()).collect()
}

#[test]
fn imports_point_down_only() {
    assert_eq!(imports("use crate::{a::{x, y}, b,\n}; crate::c::d(e, f)"), ["a", "b", "c"]);
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
    let files: Vec<_> = glob::glob(&format!("{root}/*/**/*.rs")).unwrap().flatten().collect();
    assert!(files.len() > LAYERS.len());
    for file in files {
        let module = file.strip_prefix(root).unwrap().iter().next().unwrap().to_str().unwrap();
        let own = depth(module).unwrap();
        for import in imports(&fs::read_to_string(&file).unwrap()).into_iter().filter(|import| import != module) {
            assert!(depth(&import).unwrap() > own, "{} imports {import}", file.display());
            let is_allowed = module != "front" || FOR_FRONT_ENDS.contains(&import.as_str());
            assert!(is_allowed, "a front end only talks to the host, but {} imports {import}", file.display());
        }
    }
}
