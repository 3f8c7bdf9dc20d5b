//! Finding the commands that build, lint and test a project, from the files in its top folder.

use std::{fs, path::Path};

use serde_json::Value;

use crate::{
    platform::{self, files},
    protocol::json,
};

const MAX_MANIFEST_BYTES: u64 = 1 << 20;
const MAX_LOOKED_AT: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Build,
    Lint,
    Test,
}

pub struct Check {
    /// `None` for one from the settings.
    pub stage: Option<Stage>,
    pub command: String,
}

/// The names under which people keep each stage, the likeliest first.
const TARGETS: [(Stage, &[&str]); 3] =
    [(Stage::Build, &["build"]), (Stage::Lint, &["lint", "typecheck"]), (Stage::Test, &["test", "tests", "check"])];

type Found = Vec<(Stage, String)>;

/// In the order in which to run them. What the project has wired up itself comes before a language's default.
pub fn find(root: &Path, configured: &[String]) -> Vec<Check> {
    if !configured.is_empty() {
        return configured.iter().map(|command| Check { stage: None, command: command.clone() }).collect();
    }
    let folder = Folder(root);
    let own = [make, just, scripts].into_iter().map(|find| find(&folder)).collect::<Vec<_>>().concat();
    let usual =
        [cargo, node, go, python, jvm, cmake].into_iter().map(|find| find(&folder)).collect::<Vec<_>>().concat();
    let of_stage = |(stage, _): (Stage, _)| {
        let is_it = |check: &&(Stage, String)| check.0 == stage;
        let chosen = own.iter().find(is_it).map_or_else(|| usual.iter().filter(is_it).collect(), |own| vec![own]);
        chosen.into_iter().map(move |(_, command)| Check { stage: Some(stage), command: command.clone() })
    };
    let mut checks: Vec<_> = TARGETS.into_iter().flat_map(of_stage).collect();
    if checks.is_empty() && folder.makefile().is_some() {
        checks.push(Check { stage: Some(Stage::Build), command: "make".into() });
    }
    checks
}

struct Folder<'a>(&'a Path);

impl Folder<'_> {
    fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    fn text(&self, name: &str) -> Option<String> {
        files::read_text(&self.0.join(name), MAX_MANIFEST_BYTES).ok()?
    }

    fn makefile(&self) -> Option<String> {
        ["GNUmakefile", "makefile", "Makefile"].into_iter().find_map(|name| self.text(name))
    }

    /// The text of each.
    fn python_tests(&self, folder: &str) -> impl Iterator<Item = String> {
        let entries = fs::read_dir(self.0.join(folder)).into_iter().flatten().flatten().take(MAX_LOOKED_AT);
        let is_test = |name: &str| name.ends_with("_test.py") || (name.starts_with("test") && name.ends_with(".py"));
        let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
        names.filter(move |name| is_test(name)).filter_map(move |name| self.text(&format!("{folder}/{name}")))
    }
}

fn targets(runner: &str, has: impl Fn(&str) -> bool) -> Found {
    let found =
        |(stage, names): (Stage, &[&str])| Some((stage, format!("{runner}{}", names.iter().find(|name| has(name))?)));
    TARGETS.into_iter().filter_map(found).collect()
}

/// `test:` or `all test: build`, but not `test := 1`.
fn has_rule(text: &str, name: &str) -> bool {
    let rules = text.lines().filter(|line| !line.starts_with(['\t', ' ', '#'])).filter_map(|line| line.split_once(':'));
    rules
        .filter(|(names, rest)| !rest.starts_with('=') && !names.contains('='))
        .any(|(names, _)| names.split(' ').any(|own| own == name))
}

fn make(folder: &Folder) -> Found {
    let text = folder.makefile().unwrap_or_default();
    targets("make ", |name| has_rule(&text, name))
}

fn just(folder: &Folder) -> Found {
    let text = ["justfile", "Justfile"].into_iter().find_map(|name| folder.text(name)).unwrap_or_default();
    targets("just ", |name| has_rule(&text, name))
}

fn scripts(folder: &Folder) -> Found {
    let in_folder = |start| targets(start, |name| platform::is_program(&folder.0.join(start).join(name)));
    ["scripts/", "script/"].map(in_folder).concat()
}

fn when(is_so: bool, checks: &[(Stage, &str)]) -> Found {
    checks.iter().filter(|_| is_so).map(|(stage, command)| (*stage, (*command).into())).collect()
}

fn cargo(folder: &Folder) -> Found {
    let Some(manifest) = folder.text("Cargo.toml") else { return Vec::new() };
    let all = if manifest.contains("[workspace") { " --workspace" } else { "" };
    let uses_clippy = manifest.contains("lints.clippy") || folder.has("clippy.toml") || folder.has(".clippy.toml");
    let lint = when(uses_clippy, &[(Stage::Lint, &format!("cargo clippy{all} --all-targets"))]);
    [lint, vec![(Stage::Build, format!("cargo build{all}")), (Stage::Test, format!("cargo test{all}"))]].concat()
}

fn node(folder: &Folder) -> Found {
    let text = folder.text("package.json").unwrap_or_default();
    let package: Value = json::parse(&text).unwrap_or_default();
    let locks = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun"), ("bun.lockb", "bun")];
    let runner = locks.into_iter().find(|(lock, _)| folder.has(lock)).map_or("npm", |(_, runner)| runner);
    // `npm init` writes a test that only fails.
    let has =
        |name: &str| package["scripts"][name].as_str().is_some_and(|script| !script.contains("no test specified"));
    // With CI set, test runners do not stay to watch the files.
    let test = |(stage, command): (Stage, String)| match stage {
        Stage::Test => (stage, format!("CI=1 {}", if command == "npm run test" { "npm test" } else { &command })),
        _ => (stage, command),
    };
    targets(&format!("{runner} run "), has).into_iter().map(test).collect()
}

fn go(folder: &Folder) -> Found {
    let checks = [(Stage::Build, "go build ./..."), (Stage::Lint, "go vet ./..."), (Stage::Test, "go test ./...")];
    when(folder.has("go.mod"), &checks)
}

fn python(folder: &Folder) -> Found {
    let settings: String =
        ["pyproject.toml", "setup.cfg", "tox.ini"].into_iter().filter_map(|name| folder.text(name)).collect();
    let environment = [".venv/bin/", "venv/bin/"].into_iter().find(|start| folder.has(&format!("{start}python")));
    let start = environment.unwrap_or(if folder.has("uv.lock") { "uv run " } else { "" });
    let is_installed = |name: &str| match environment {
        Some(start) => folder.has(&format!("{start}{name}")),
        None => platform::find_program(name).is_some(),
    };
    let uses = |tool: &str, files: &[&str]| settings.contains(tool) || files.iter().any(|name| folder.has(name));
    let tests =
        [".", "tests", "test", "tests/unit"].into_iter().find(|name| folder.python_tests(name).next().is_some());
    let test = match tests {
        _ if uses("pytest", &["pytest.ini", "conftest.py", "tests/conftest.py"]) => Some("python3 -m pytest -q".into()),
        _ if folder.has("manage.py") => Some("python3 manage.py test".into()),
        // As a module, so that the project's own folder can be imported.
        Some(_) if is_installed("pytest") => Some("python3 -m pytest -q".into()),
        // Before Python 3.12, unittest passes when it finds no test.
        Some(tests) if folder.python_tests(tests).any(|text| text.contains("TestCase")) => {
            Some(format!("python3 -m unittest discover -s {tests}"))
        }
        tests => tests.map(|_| "python3 -m pytest -q".into()),
    };
    let lint =
        when(uses("[tool.ruff", &["ruff.toml", ".ruff.toml"]) && is_installed("ruff"), &[(Stage::Lint, "ruff check")]);
    let types = when(uses("[tool.mypy", &["mypy.ini"]) && is_installed("mypy"), &[(Stage::Lint, "mypy .")]);
    let all = lint.into_iter().chain(types).chain(test.map(|test| (Stage::Test, test)));
    all.map(|(stage, command)| (stage, format!("{start}{command}"))).collect()
}

fn jvm(folder: &Folder) -> Found {
    let runner =
        |wrapper: &str, program: &str| if folder.has(wrapper) { format!("./{wrapper}") } else { program.into() };
    let is_gradle = folder.has("build.gradle") || folder.has("build.gradle.kts");
    let gradle = when(is_gradle, &[(Stage::Test, &(runner("gradlew", "gradle") + " check"))]);
    [gradle, when(folder.has("pom.xml"), &[(Stage::Test, &(runner("mvnw", "mvn") + " -q test"))])].concat()
}

fn cmake(folder: &Folder) -> Found {
    let Some(text) = folder.text("CMakeLists.txt") else { return Vec::new() };
    let has_tests = text.contains("enable_testing") || text.contains("CTest");
    let build = vec![(Stage::Build, "cmake -B build && cmake --build build".into())];
    [build, when(has_tests, &[(Stage::Test, "ctest --test-dir build --output-on-failure")])].concat()
}
