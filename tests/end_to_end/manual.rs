//! `termigo completions`, in the shells themselves.

use crate::support::*;

fn with_completions(shell: &str, file: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(file, sandbox.run(&["completions", shell]).exits(0).stdout);
    sandbox
}

const CASES: [(&str, &str); 4] =
    [("doc", "doctor"), ("update --ro", "--rollback"), ("-c --mode ex", "explore"), ("config gr", "grants")];

#[test]
fn bash_completes_subcommands_flags_and_values() {
    let sandbox = with_completions("bash", "completions");
    for (typed, wanted) in CASES {
        let complete = r#". ./completions; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _termigo termigo "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}""#;
        assert_eq!(sandbox.shell(&format!("bash -c '{complete}' bash termigo {typed}")).trim(), wanted);
    }
}

#[test]
fn fish_does() {
    let sandbox = with_completions("fish", "completions");
    for (typed, wanted) in CASES {
        let offered = sandbox.shell(&format!("fish -N -c 'source completions; complete -C \"termigo {typed}\"'"));
        assert_eq!(offered.split(['\t', '\n']).next(), Some(wanted));
    }
}

#[test]
fn zsh_does() {
    let sandbox = with_completions("zsh", "_termigo");
    let mut zsh = sandbox.isolated("zsh");
    zsh.arg("-f").env("TERM", "xterm");
    let terminal = Terminal::of(&sandbox, zsh, 100, 20);
    terminal.enter("fpath+=($PWD); autoload compinit; compinit -u; echo $((6 * 7))nd");
    terminal.expect("42nd");
    for (typed, wanted) in CASES {
        terminal.send(&format!("\x15termigo {typed}\t"));
        terminal.until(wanted, |text| text.ends_with(wanted));
    }
}

#[test]
fn the_man_page_is_clean_and_has_every_flag_and_subcommand() {
    let sandbox = with_completions("man", "termigo.1");
    let page = sandbox.shell("mandoc -T lint -W warning termigo.1; mandoc -T ascii termigo.1 | sed 's/.\x08//g'");
    let help = sandbox.run(&["--help"]).stdout + &sandbox.run(&["update", "--help"]).stdout;
    for word in help.split_whitespace().filter(|word| word.starts_with("--")).chain(["termigo smoke", "set-key"]) {
        assert_has(&page, word);
    }
    assert!(help.lines().all(|line| line.len() <= 44), "{help}");
}
