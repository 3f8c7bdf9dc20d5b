//! What is known of programs that do more than read: which run others, which delete, which change their operands.

use super::{
    readers::{has_option, is_one_of},
    shell::Word,
};

const SHELLS: &str = "sh bash dash ash zsh ksh mksh fish";
const WRAPPERS: &str = "env nice nohup time command builtin exec xargs sudo doas stdbuf setsid ionice busybox toybox strace unbuffer chronic parallel proot termux-chroot tsu";
/// These take one operand before the command.
const WRAPPERS_WITH_OPERAND: &str = "timeout flock chroot taskset chrt";
const DELETERS: &str = "rm rmdir unlink shred srm trash trash-put truncate wipefs mkfs rimraf";
const CHANGERS: &str = "mv cp tee touch chmod chown ln dd install mkdir patch rsync";
const COPIERS: &str = "cp mv tar zip 7z rsync scp diff grep egrep fgrep rg ag";
const INTERPRETERS: &str = "python python2 python3 node deno bun ruby perl php lua awk gawk sed find curl wget ssh scp npx uvx eval source . su for while until case function export";

/// Variables that a rule for a command lets through in front of it. Others, such as PATH, change what runs.
const HARMLESS_VARIABLES: &str = "CI LANG LC_ALL TZ TERM NO_COLOR FORCE_COLOR RUST_BACKTRACE RUST_LOG NODE_ENV PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE";

const TAKE_NAMES: &str = "printf test [ [[ read declare typeset local export readonly unset let mapfile wait";

fn has_live_subscript(word: &Word) -> bool {
    word.text
        .split_once('[')
        .is_some_and(|(name, rest)| !name.contains(['=', ' ']) && (rest.contains("$(") || rest.contains('`')))
}

/// The program without its folder, so that `/bin/rm` is `rm`.
pub fn name(words: &[Word]) -> &str {
    words.first().and_then(|word| word.text.rsplit('/').next()).unwrap_or_default()
}

/// The words in the form that a restriction is written in: `/usr/bin/git -C x push` is `git push`.
pub fn canonical(words: &[Word]) -> Vec<Word> {
    let mut rest = words.get(1..).unwrap_or_default();
    while let ("git", [option, after @ ..]) = (name(words), rest)
        && option.text.starts_with('-')
    {
        let takes_value = matches!(option.text.as_str(), "-C" | "-c" | "--git-dir" | "--work-tree" | "--namespace");
        rest = after.get(usize::from(takes_value)..).unwrap_or_default();
    }
    [Word::plain(name(words))].into_iter().chain(rest.iter().cloned()).collect()
}

/// The command without the wrappers that change nothing about what it does.
pub fn unwrapped(mut words: &[Word]) -> &[Word] {
    loop {
        words = match words {
            [first, limit, rest @ ..]
                if first.text == "timeout"
                    && limit.is_literal()
                    && limit.text.starts_with(|c: char| c.is_ascii_digit()) =>
            {
                rest
            }
            [first, rest @ ..]
                if is_one_of(&first.text, "time nice")
                    && rest.first().is_some_and(|next| !next.text.starts_with('-')) =>
            {
                rest
            }
            _ => return words,
        };
    }
}

pub fn is_harmless_assignment(assignment: &Word) -> bool {
    !assignment.is_dynamic
        && assignment.text.split_once('=').is_some_and(|(variable, _)| is_one_of(variable, HARMLESS_VARIABLES))
}

pub enum Inner<'a> {
    Command(&'a [Word]),
    Script(String),
    /// It runs commands that are not on the line.
    Unknown,
}

/// Everything that this command may run in turn. Where options make that unsure, every candidate is given.
pub fn inner(words: &[Word]) -> Vec<Inner<'_>> {
    let program = name(words);
    let arguments = words.get(1..).unwrap_or_default();
    let script = |words: &[Word]| match words.iter().all(Word::is_literal) {
        true => Inner::Script(words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")),
        false => Inner::Unknown,
    };
    let after = |is_marker: fn(&str) -> bool| {
        (1..words.len()).filter(move |at| is_marker(&words[*at - 1].text)).map(|at| &words[at..])
    };
    let is_operand = |word: &&Word| !word.text.starts_with(['-', '+']);
    match program {
        "find" => after(|word| matches!(word, "-exec" | "-execdir" | "-ok" | "-okdir")).map(Inner::Command).collect(),
        "eval" => vec![script(arguments)],
        // These expand a subscript in a variable's name, however it is quoted.
        name if is_one_of(name, TAKE_NAMES)
            && (arguments.iter().any(|word| word.text.starts_with("-v")) || !is_one_of(name, "printf test ["))
            && arguments.iter().any(has_live_subscript) =>
        {
            vec![Inner::Unknown]
        }
        "trap" | "watch" => (0..arguments.len().min(4)).map(|at| script(&arguments[at..])).collect(),
        "alias" if !arguments.is_empty() => vec![Inner::Unknown],
        "env" if arguments.iter().any(|word| has_option(&[&word.text], "-S --split-string")) => vec![Inner::Unknown],
        _ if is_one_of(program, SHELLS) || is_one_of(program, "su script") => {
            match after(|word| word.starts_with('-') && has_option(&[word], "-c --command")).next() {
                Some(rest) => {
                    rest.iter().filter(is_operand).take(2).map(|word| script(std::slice::from_ref(word))).collect()
                }
                None if arguments.iter().any(|word| word.text == "--version") => Vec::new(),
                // A script file is a program like any other; without one, the commands come from its input.
                None if arguments
                    .first()
                    .filter(is_operand)
                    .is_some_and(|file| !file.is_dynamic && !file.text.starts_with("/dev/")) =>
                {
                    Vec::new()
                }
                None if matches!(arguments, [option, file, ..] if is_one_of(&option.text, "-x -e -n -eu -ex") && is_operand(&file)) => {
                    Vec::new()
                }
                None => vec![Inner::Unknown],
            }
        }
        "command" if arguments.first().is_some_and(|word| is_one_of(&word.text, "-v -V")) => Vec::new(),
        _ if is_one_of(program, WRAPPERS) || is_one_of(program, WRAPPERS_WITH_OPERAND) => {
            let mut operands_left = 1 + usize::from(is_one_of(program, WRAPPERS_WITH_OPERAND));
            let mut found = Vec::new();
            for at in (1..words.len()).filter(|at| is_operand(&&words[*at]) && !words[*at].text.contains('=')) {
                found.push(if words[at - 1].text == "-c" {
                    script(&words[at..=at])
                } else {
                    Inner::Command(&words[at..])
                });
                // A word after an option may be its value.
                operands_left -= usize::from(!words[at - 1].text.starts_with('-'));
                if operands_left == 0 {
                    break;
                }
            }
            found
        }
        _ => Vec::new(),
    }
}

/// `exists` tells a file from a branch.
pub fn deletes(words: &[Word], exists: impl Fn(&Word) -> bool) -> bool {
    let canonical = canonical(words);
    let texts: Vec<&str> = canonical.iter().map(|word| word.text.as_str()).collect();
    let has = |options| has_option(&texts, options);
    match texts.as_slice() {
        ["find", rest @ ..] => rest.contains(&"-delete"),
        ["rsync" | "tar", rest @ ..] => {
            rest.iter().any(|word| word.starts_with("--del") || word.starts_with("--remove-"))
        }
        ["git", "clean" | "rm", ..] | ["git", "stash", "drop" | "clear", ..] | ["git", "worktree", "remove", ..] => {
            true
        }
        ["git", "restore", ..] => !has("-S --staged") || has("-W --worktree"),
        ["git", "reset", ..] => has("--hard"),
        ["git", "switch", ..] => has("-f --force --discard-changes"),
        ["git", "checkout", rest @ ..] => {
            let operands: Vec<_> = canonical[2..].iter().filter(|word| !word.text.starts_with('-')).collect();
            let names_files = !has("-b -B --orphan") && (operands.len() > 1 || operands.into_iter().any(exists));
            names_files || rest.contains(&"--") || has("-f --force")
        }
        ["git", "branch" | "tag", ..] => has("-d -D --delete"),
        ["git", "push", rest @ ..] => {
            has("-d -f --delete --force --force-with-lease --prune --mirror")
                || rest.iter().any(|word| word.starts_with([':', '+']))
        }
        [program, ..] => is_one_of(program.split('.').next().unwrap_or_default(), DELETERS),
        [] => false,
    }
}

/// The words that name files which it may change.
pub fn changed_operands(words: &[Word]) -> &[Word] {
    let (program, arguments) = (name(words), words.get(1..).unwrap_or_default());
    let has = |options| arguments.iter().any(|word| has_option(&[&word.text], options));
    let ends_in_target = !has("-t --target-directory --remove-source-files")
        && arguments.last().is_some_and(|last| !last.text.starts_with('-'));
    match program {
        "cp" | "ln" if ends_in_target && !has("-S --suffix") => &arguments[arguments.len() - 1..],
        "sed" | "perl" if has("-i --in-place") => arguments,
        _ if is_one_of(program, CHANGERS) || deletes(words, |_| false) => arguments,
        _ => &[],
    }
}

/// Whether it may read all that is under a folder that it names.
pub fn reads_folders(words: &[Word]) -> bool {
    is_one_of(name(words), COPIERS)
}

/// Whether it gives the commands that it runs further words, which are not on the line.
pub fn adds_operands(words: &[Word]) -> bool {
    is_one_of(name(words), "xargs parallel find")
}

/// How many of its first words an "always" rule can keep, with anything after them. `None` where the arguments
/// decide everything, so that only the exact command is safe to save.
pub fn rule_prefix(words: &[Word]) -> Option<usize> {
    let program = name(words);
    let is_subcommand = |at: usize| {
        words.get(at).is_some_and(|word| {
            word.is_literal()
                && word.text.starts_with(|c: char| c.is_ascii_lowercase())
                && word.text.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
        })
    };
    let second = words.get(1).map_or("", |word| word.text.as_str());
    if program.starts_with("python") && second == "-m" && is_subcommand(2) {
        return Some(3);
    }
    if [SHELLS, WRAPPERS, WRAPPERS_WITH_OPERAND, INTERPRETERS].iter().any(|names| is_one_of(program, names))
        || program.starts_with("python")
        || deletes(words, |_| false)
    {
        return None;
    }
    match second {
        _ if is_one_of(program, CHANGERS) => Some(1),
        "run" | "exec" if is_one_of(program, "npm pnpm yarn uv poetry bundle docker") => is_subcommand(2).then_some(3),
        _ if is_subcommand(1) => Some(2),
        _ if is_one_of(program, "git npm pnpm yarn cargo docker pip apt pkg") => None,
        _ => Some(1),
    }
}
