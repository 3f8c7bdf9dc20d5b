//! `termigo completions`: the shells' completions and the man page, from the tables of flags and subcommands.

use anyhow::{Result, bail};

use super::{
    Usage,
    flags::{FLAGS, Flag},
    subcommand::{Given, SUBCOMMANDS, Subcommand},
};
use crate::front::{EXIT_DONE, terminal::say};

pub const COMPLETIONS: Subcommand = Subcommand {
    name: "completions",
    about: "for your shell",
    words: &[("bash", "print them for bash"), ("zsh", "for zsh"), ("fish", "for fish"), ("man", "print the man page")],
    run: |given| Box::pin(async { run(given) }),
};

fn run(given: &Given) -> Result<u8> {
    say(&match given.operands().as_slice() {
        ["bash"] => bash(),
        ["zsh"] => zsh(),
        ["fish"] => fish(),
        ["man"] => man(),
        [other] => bail!(Usage(format!("there are no completions for {other}; name bash, zsh, fish or man"))),
        _ => bail!(given.misuse()),
    })?;
    Ok(EXIT_DONE)
}

fn lines<T>(items: impl IntoIterator<Item = T>, line: impl FnMut(T) -> String) -> String {
    items.into_iter().map(line).collect::<Vec<_>>().join("\n")
}

fn names(flag: &Flag) -> Vec<String> {
    flag.short.map(|short| format!("-{short}")).into_iter().chain([format!("--{}", flag.long)]).collect()
}

/// A subcommand's actions and options, without its placeholders.
fn keywords(subcommand: &Subcommand) -> impl Iterator<Item = (&'static str, &'static str)> {
    let first_words = subcommand.words.iter().filter_map(|(word, about)| Some((word.split(' ').next()?, *about)));
    first_words.filter(|(word, _)| !word.contains(char::is_uppercase))
}

/// As a single-quoted word for zsh and fish.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\n', " ").replace('\'', r"'\''"))
}

fn bash() -> String {
    let subcommands = lines(SUBCOMMANDS, |subcommand| {
        let words: Vec<_> = keywords(subcommand).map(|(word, _)| word).collect();
        format!("    {}:*) words='{}' ;;", subcommand.name, words.join(" "))
    });
    let values = lines(FLAGS.iter().filter(|flag| !flag.value.is_empty()), |flag| {
        format!("    *:{}) words='{}' ;;", names(flag).join(" | *:"), flag.choices.join(" "))
    });
    let flags = FLAGS.iter().map(|flag| format!("--{}", flag.long)).collect::<Vec<_>>().join(" ");
    let first = SUBCOMMANDS.iter().map(|subcommand| subcommand.name).collect::<Vec<_>>().join(" ");
    format!(
        r#"_termigo() {{
    local words first=
    [ "$COMP_CWORD" = 1 ] || first=${{COMP_WORDS[1]}}
    case $first:$3 in
{subcommands}
{values}
    :*) words='{first} {flags}' ;;
    *) words='{flags}' ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}}
complete -o default -F _termigo termigo"#
    )
}

fn zsh() -> String {
    let described = |(word, about): (&str, &str)| quoted(&format!("{word}:{about}"));
    let subcommands = lines(SUBCOMMANDS, |subcommand| {
        let words: Vec<_> = keywords(subcommand).map(described).collect();
        format!("{}) items=({}) ;;", subcommand.name, words.join(" "))
    });
    let first: Vec<_> = SUBCOMMANDS.iter().map(|subcommand| described((subcommand.name, subcommand.about))).collect();
    let flags =
        lines(FLAGS.iter().flat_map(|flag| names(flag).into_iter().map(move |name| (name, flag))), |(name, flag)| {
            let value = match (flag.value, flag.choices) {
                ("", _) => String::new(),
                (value, _) if value.contains("FILE") => ":file:_files".into(),
                (_, choices) => format!(":value:({})", choices.join(" ")),
            };
            format!("    {} \\", quoted(&format!("*{name}[{}]{value}", flag.about)))
        });
    format!(
        r#"#compdef termigo
local -a items
(( CURRENT > 2 )) && case $words[2] in
{subcommands}
esac
(( $#items )) && {{ _describe word items || _files; return }}
items=({})
_arguments \
{flags}
    '1: :{{_describe command items}}' '*: :_files'"#,
        first.join(" ")
    )
}

fn fish() -> String {
    let all = SUBCOMMANDS.iter().map(|subcommand| subcommand.name).collect::<Vec<_>>().join(" ");
    let subcommands = lines(SUBCOMMANDS, |subcommand @ Subcommand { name, about, .. }| {
        let words = lines(keywords(subcommand), |(word, about)| {
            let (word, place) = match word.strip_prefix("--") {
                Some(long) => (format!("-l {long}"), ""),
                None => (format!("-a {word}"), "; and test (count (commandline -opc)) = 2"),
            };
            format!("complete -c termigo -n '__fish_seen_subcommand_from {name}{place}' -f {word} -d {}", quoted(about))
        });
        format!("complete -c termigo -n __fish_is_first_arg -f -a {name} -d {}\n{words}", quoted(about))
    });
    let flags = lines(FLAGS, |flag| {
        let short = flag.short.map_or(String::new(), |short| format!(" -s {short}"));
        let value = match flag.value {
            "" => String::new(),
            value if value.contains("FILE") => " -r".into(),
            _ => format!(" -x -a '{}'", flag.choices.join(" ")),
        };
        let (long, about) = (flag.long, quoted(flag.about));
        format!("complete -c termigo -n 'not __fish_seen_subcommand_from {all}'{short} -l {long}{value} -d {about}")
    });
    format!("{subcommands}\n{flags}")
}

fn man() -> String {
    let text = |text: &str| format!(r"\&{}", text.replace('\n', " ").replace('-', r"\-").replace('\'', r"\(aq"));
    let item = |term: &str, about: &str| format!(".TP\n\\fB{}\\fR\n{}", text(term.trim_end()), text(about));
    let flags = lines(FLAGS, |flag| item(&format!("{} {}", names(flag).join(", "), flag.value), flag.about));
    let subcommands = lines(SUBCOMMANDS, |Subcommand { name, about, words, .. }| {
        format!(".SS termigo {name}: {about}\n{}", lines(*words, |(word, about)| item(word, about)))
    });
    format!(include_str!("manual.roff"), version = env!("CARGO_PKG_VERSION"), flags = flags, subcommands = subcommands)
        .trim_end()
        .into()
}
