//! An empty home and workspace, and termigo started in them.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::OnceLock,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Host, Server, Step, say};

pub const KEY: &str = "sk-test-0123456789abcdef";

pub fn is_emulated() -> bool {
    ["TERMIGO_TEST_EMULATOR", "TERMIGO_TEST_FAR_END"].into_iter().any(|name| env::var_os(name).is_some())
}

pub struct Sandbox {
    pub server: Server,
    pub home: PathBuf,
    pub work: PathBuf,
    pub variables: Vec<(String, String)>,
    /// Whether its sessions work through `--ssh`.
    pub is_remote: bool,
    pub host: OnceLock<Host>,
    _folder: TempDir,
}

impl Sandbox {
    /// Has one provider for each protocol, named after it, and uses `chat/test`.
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("termigo-test").tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        let mut sandbox = Self {
            server: Server::start(),
            work: home.join("work"),
            home,
            variables: Vec::new(),
            is_remote: super::is_remote(),
            host: OnceLock::new(),
            _folder: folder,
        };
        fs::create_dir(&sandbox.work).unwrap();
        sandbox.set("TEST_API_KEY", KEY);
        sandbox.configure(json!({}));
        sandbox
    }

    /// As far as termigo can tell.
    pub fn termux() -> Self {
        let mut sandbox = Self::new();
        sandbox.set("TERMUX_VERSION", "0.118.3");
        sandbox.set("PREFIX", &sandbox.home.display().to_string());
        sandbox
    }

    /// Puts a shell script first on PATH.
    pub fn program_named(&mut self, name: &str, script: &str) {
        self.write("../script", format!("#!/bin/sh\n{script}\n"));
        // By another process, since a file that this one has open for writing cannot be run.
        self.shell(&format!("mkdir -p ../bin; cp ../script ../bin/{name}; chmod +x ../bin/{name}"));
        self.set("PATH", &format!("{}/bin:{}", self.home.display(), env::var("PATH").unwrap()));
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
    }

    pub fn configure(&self, extra: Value) {
        let provider = |protocol: &str| json!({"protocol": protocol, "base_url": format!("{}/v1", self.server.url), "api_key_env": "TEST_API_KEY"});
        let providers: Value = super::PROTOCOLS.map(|name| (name, provider(name))).into_iter().collect();
        let mut config = json!({"model": "chat/test", "providers": providers});
        config.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        self.write("../.termigo/config.json", config.to_string());
    }

    /// Takes away the test providers, and points the local presets at the scripted server so that no real one is met.
    pub fn unconfigure(&self) {
        let local: Value = ["ollama", "lmstudio", "llamacpp", "mlx"]
            .map(|name| (name, json!({"base_url": format!("{}/{name}", self.server.url)})))
            .into_iter()
            .collect();
        self.configure(json!({"model": null, "providers": local}));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.work.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// Waits for a command to have written a line, such as its pid.
    pub fn await_line(&self, name: &str) -> String {
        super::wait_until(name, || self.has(name) && self.read(name).ends_with('\n'));
        self.read(name)
    }

    pub fn shell(&self, script: &str) -> String {
        let output = self.isolated("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Makes the workspace a repository, with all that is in it committed.
    pub fn commit_all(&self) {
        self.shell(
            "git init -q; git add -A; git -c user.name=t -c user.email=t@localhost commit -qm start --allow-empty",
        );
    }

    pub fn logs(&self) -> Vec<PathBuf> {
        glob::glob(&format!("{}/.termigo/sessions/*/*.jsonl", self.home.display())).unwrap().flatten().collect()
    }

    pub fn isolated(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        let inherited =
            ["PATH", "TMPDIR", "LD_PRELOAD"].into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
        command
            .current_dir(&self.work)
            .env_clear()
            .envs(inherited)
            .env("HOME", &self.home)
            .envs(self.variables.iter().cloned());
        command
    }

    /// The words that start termigo.
    pub fn program() -> Vec<String> {
        let emulator = env::var("TERMIGO_TEST_EMULATOR").unwrap_or_default();
        let binary = env::var("TERMIGO_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_termigo").into());
        emulator.split_whitespace().map(str::to_owned).chain([binary]).collect()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.command_for(&Self::program(), arguments)
    }

    pub fn command_for(&self, program: &[String], arguments: &[&str]) -> Command {
        let mut command = self.bare_command(program);
        self.aim(&mut command, arguments);
        command
    }

    pub fn bare_command(&self, program: &[String]) -> Command {
        let mut command = self.isolated(&program[0]);
        command.args(&program[1..]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Adds termigo's arguments.
    pub fn aim(&self, command: &mut Command, arguments: &[&str]) {
        if self.is_remote {
            self.host.get_or_init(|| Host::start(self)).reach(self, command);
            let is_session = arguments.first().is_none_or(|first| first.starts_with('-'));
            command.args(is_session.then(|| format!("--ssh=pi:{}", self.work.display())));
        }
        command.args(arguments);
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(self.command(arguments).spawn().unwrap())
    }

    pub fn run_with_input(&self, arguments: &[&str], input: impl Into<Vec<u8>>) -> Run {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.into());
        std::thread::spawn(move || stdin.write_all(&input));
        Run::of(child)
    }

    /// Starts a headless turn in which the model takes these steps and then says "done".
    pub fn start_turn(&self, flags: &[&str], steps: impl IntoIterator<Item = Step>) -> Child {
        self.server.script(steps.into_iter().chain([say("done")]));
        self.command(&[flags, &["--output-format", "stream-json", "-p", "go"]].concat()).spawn().unwrap()
    }

    pub fn turn(&self, flags: &[&str], steps: impl IntoIterator<Item = Step>) -> Run {
        Run::of(self.start_turn(flags, steps))
    }

    /// What a slash command replies in this folder's last session.
    #[track_caller]
    pub fn slash(&self, command: &str) -> String {
        self.run(&["-c", "-p", command]).exits(0).stdout
    }

    /// Each path in the workspace with its kind, mode, target and content.
    pub fn tree(&self) -> String {
        let list = "find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort";
        self.shell(&format!("{list}; find . -name .git -prune -o -type f -exec cksum {{}} + | sort"))
    }

    /// The result of one tool call that must succeed.
    #[track_caller]
    pub fn ok(&self, step: Step) -> String {
        self.turn(&["--yolo"], [step]).ok(0)
    }

    #[track_caller]
    pub fn err(&self, step: Step) -> String {
        self.turn(&["--yolo"], [step]).err(0)
    }
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|event| event["type"] == kind)
            .collect()
    }

    pub fn joined(&self, kind: &str) -> String {
        self.events(kind).iter().map(|event| event["text"].as_str().unwrap()).collect()
    }

    pub fn end(&self) -> Value {
        self.events("end").pop().expect("no end event")
    }

    #[track_caller]
    fn result(&self, index: usize, is_error: bool) -> String {
        let result =
            self.events("tool_result").get(index).cloned().unwrap_or_else(|| panic!("no result {index}: {self:#?}"));
        assert_eq!(result["is_error"], is_error, "{result:#}");
        result["output"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn ok(&self, index: usize) -> String {
        self.result(index, false)
    }

    #[track_caller]
    pub fn err(&self, index: usize) -> String {
        self.result(index, true)
    }
}
