//! Judging a command line: every command in it, every command that those run, and the files that they name.

use std::path::{Path, PathBuf};

use super::{
    Review,
    folders::{Folders, changes_folder},
    places::is_git_folder,
    programs::{self, Inner},
    reach::Reach,
    readers::{self, Reading},
    rules::Access,
    shell::{self, Command, Unclear, Word},
};
use crate::{
    config::Rule,
    platform::{self, files},
    protocol::Approval,
};

/// These bound the work on a line; past them it counts as not understood.
const MAX_COMMANDS: usize = 2000;
const MAX_WRAPPING: u32 = 8;

/// Nobody can check a longer rule, and the command will not come again.
const MAX_RULE_WORDS: usize = 50;
const MAX_RULE_BYTES: usize = 2000;

const HARMLESS_TARGETS: &[&str] = &["/dev/null", "/dev/stdout", "/dev/stderr"];

pub fn review(review: &mut Review, line: &str) {
    review.restrict(|rules| rules.line(line));
    Line::new(review).script(line, 0);
    // Such a rule is for a line that cannot be allowed part by part.
    if review.policy.allow.line(line).is_some() {
        review.doubts.clear();
    }
}

/// The reader may be a shell, so deny rules and deleting count as they would in a command.
pub fn review_input(review: &mut Review, tool: &str, text: &str) {
    if shell::split(text, None).is_ok() {
        Line::new(review).script(text, 0);
        review.doubts.retain(|doubt| doubt.level == Some(Approval::Yolo));
    }
    review.changes = true;
    if review.policy.allow.tool(tool).is_none() {
        review.doubt(Some(Approval::All), "types into a running command".into(), Some(Rule::Tool(tool.into())));
    }
}

struct Line<'r, 'p> {
    review: &'r mut Review<'p>,
    folders: Folders,
    commands: usize,
}

/// How far the user's rules cover one command.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Cover {
    None,
    Pattern,
    Exact,
}

/// The command as it stands on the line, which is what a rule would name.
#[derive(Clone, Copy)]
struct Outer<'a> {
    words: &'a [Word],
    cover: Cover,
    /// It feeds the command inside it words that are not on the line.
    adds_operands: bool,
}

impl<'r, 'p> Line<'r, 'p> {
    fn new(review: &'r mut Review<'p>) -> Self {
        Self { folders: Folders::new(&review.policy.places.workspace), review, commands: 0 }
    }

    fn script(&mut self, text: &str, depth: u32) {
        match shell::split(text, platform::variable("HOME").as_deref()) {
            Ok(commands) => commands.iter().for_each(|command| self.command(command, depth)),
            Err(Unclear(what)) => self.unclear(what),
        }
    }

    /// It might be anything, so with a deny rule in force not even `--yolo` lets it through unasked.
    fn unclear(&mut self, what: &str) {
        self.review.changes = true;
        let level = self.review.policy.deny.is_empty().then_some(Approval::Yolo);
        self.review.doubt(level, format!("cannot be checked, as it has {what}"), None);
    }

    fn command(&mut self, command: &Command, depth: u32) {
        let policy = self.review.policy;
        let whole = [command.assignments.as_slice(), &command.words].concat();
        let is_plain = command.assignments.iter().all(programs::is_harmless_assignment);
        let essence = if is_plain { programs::unwrapped(&command.words) } else { &whole };
        let cover = match [essence, &whole] {
            forms if forms.iter().any(|words| policy.allow.exact_command(words).is_some()) => Cover::Exact,
            forms if forms.iter().any(|words| policy.allow.command(words).is_some()) => Cover::Pattern,
            _ => Cover::None,
        };
        self.review.restrict(|rules| rules.command(&whole));

        let writes: Vec<_> =
            command.writes.iter().filter(|target| !HARMLESS_TARGETS.contains(&target.text.as_str())).collect();
        for target in &writes {
            self.redirection(Access::Write, target);
        }
        for source in command.reads.iter().filter(|source| source.text != "/dev/null") {
            self.redirection(Access::Read, source);
        }

        let may_be_reader = is_plain
            && writes.is_empty()
            && !self.folders.is_lost
            && !command.has_expanding_input
            && command.reads.iter().all(|source| !source.is_dynamic);
        let arguments =
            command.words.get(1..).filter(|_| may_be_reader).and_then(|words| self.folders.expand_all(words));
        let outer = Outer { words: essence, cover, adds_operands: false };
        let program = command.words.first().filter(|word| word.is_literal()).map_or("", |word| &word.text);
        match arguments
            .as_ref()
            .and_then(|arguments| readers::reading(program, arguments))
            .filter(|reading| self.is_safe_here(program, reading))
        {
            Some(_) if self.commands > MAX_COMMANDS => self.unclear("too many parts"),
            Some(reading) => {
                self.commands += 1;
                self.restrictions(&command.words);
                self.reader(&reading, outer);
            }
            None => {
                self.review.changes = true;
                if cover == Cover::None {
                    let is_named = is_plain && essence.first().is_some_and(Word::is_literal);
                    let prefix = programs::rule_prefix(essence).filter(|_| is_named);
                    let rule = prefix
                        .map(|length| Rule::Command(spell(&essence[..length]) + ":*"))
                        .or_else(|| exact_rule(essence));
                    let reason = match essence.first() {
                        None => "only opens a file".into(),
                        Some(first) if readers::is_known(&first.text) => {
                            format!("uses {} in a way that may do more than read", first.text)
                        }
                        Some(first) if first.text == "for" => "has a loop".into(),
                        Some(first) => format!("runs {}", first.text),
                    };
                    self.review.doubt(Some(Approval::All), reason, rule);
                }
                self.invocation(&command.words, outer, depth);
            }
        }
        self.folders.follow(command, depth > 0);
    }

    fn restrictions(&mut self, words: &[Word]) {
        let canonical = programs::canonical(words);
        self.review.restrict(|rules| rules.command(words).or_else(|| rules.command(&canonical)));
        if let Some(rule) = self.review.policy.deny.possible_command(&canonical) {
            self.review.doubt(None, format!("may turn out to match the deny rule {rule}"), None);
        }
    }

    /// A command that is not known to only read, or one that a wrapper runs.
    fn invocation(&mut self, words: &[Word], outer: Outer, depth: u32) {
        self.commands += 1;
        let Some(program) = words.first() else { return };
        if depth > MAX_WRAPPING || self.commands > MAX_COMMANDS {
            return self.unclear("too many parts");
        }
        // `"$dir"/tool` still names its program.
        let is_unknown = program.glob.is_some()
            || (program.is_dynamic && programs::name(words).contains(['$', '`', '{', '}', '[', ')']));
        if is_unknown {
            return self.unclear("a program whose name is only known when it runs");
        }
        self.restrictions(words);
        let exists =
            |word: &Word| !word.is_literal() || self.folders.locate(&word.text).iter().any(|path| path.exists());
        // A rule for `git checkout` was not meant for `git checkout -- .`.
        let is_meant =
            || self.review.policy.allow.command_naming(words, |fixed| programs::deletes(fixed, |_| true)).is_some();
        if programs::deletes(words, exists) && outer.cover < Cover::Exact && !is_meant() {
            self.review.doubt(Some(Approval::Yolo), "deletes".into(), exact_rule(outer.words));
        }
        self.operands(words, outer);
        let outer = Outer { adds_operands: outer.adds_operands || programs::adds_operands(words), ..outer };
        for inner in programs::inner(words) {
            match inner {
                Inner::Command(words) => self.invocation(words, outer, depth + 1),
                Inner::Script(script) => self.script(&script, depth + 1),
                Inner::Unknown => self.unclear("a shell that runs commands which are not on the line"),
            }
        }
        self.folders.is_lost |= depth > 0 && changes_folder(programs::name(words));
    }

    /// What an unknown program does with its words is unknown, so each is held to the rules as if it were a file.
    fn operands(&mut self, words: &[Word], outer: Outer) {
        let program = programs::name(words);
        let changed = programs::changed_operands(words);
        let is_search = readers::is_one_of(program, "grep egrep fgrep rg ag");
        let may_use_current = is_search && words[1..].iter().filter(|word| !word.text.starts_with('-')).count() < 2;
        // A copy's target is not read.
        let sources = &words[1..words.len() - usize::from(program == "cp" && changed.len() == 1)];
        let read: Vec<_> = sources.iter().cloned().chain(may_use_current.then(|| Word::plain("."))).collect();
        let (reads_folders, deletes) = (programs::reads_folders(words), programs::deletes(words, |_| false));

        let (paths, are_known) = self.paths_named(&read, outer);
        if !are_known && (readers::shows_files(program) || reads_folders) {
            self.unknown_files(Access::Read, outer.cover, exact_rule(outer.words));
        }
        for named in paths.iter().filter(|path| path.exists()) {
            self.operand(Access::Read, named, reads_folders, outer);
        }

        let (paths, are_known) = self.paths_named(changed, outer);
        if !are_known && (!changed.is_empty() || deletes) {
            self.unknown_files(Access::Write, outer.cover, exact_rule(outer.words));
        }
        for named in &paths {
            // A script such as `/a/d` looks like a path, and these change no file that is not there.
            let is_script =
                matches!(program, "sed" | "perl") && !named.exists() && !self.review.policy.places.is_inside(named);
            if !is_script {
                self.operand(Access::Write, named, program == "mv" || deletes, outer);
            }
        }
    }

    /// The paths that the words may name, and whether those are all that the command gets.
    fn paths_named(&self, words: &[Word], outer: Outer) -> (Vec<PathBuf>, bool) {
        let expanded: Vec<_> =
            words.iter().filter(|word| !word.text.starts_with("<(")).map(|word| self.folders.expand(word)).collect();
        let are_known = !(outer.adds_operands || self.folders.is_lost || expanded.contains(&None));
        // `--file=.env`, `@.env`
        let texts = expanded
            .iter()
            .flatten()
            .flatten()
            .flat_map(|text| [Some(text.as_str()), text.split_once(['=', '@']).map(|(_, value)| value)]);
        let names = texts.flatten().filter(|text| !text.is_empty() && !text.contains('\n'));
        (names.flat_map(|name| self.folders.locate(name)).collect(), are_known)
    }

    fn operand(&mut self, access: Access, named: &Path, recurses: bool, outer: Outer) {
        let policy = self.review.policy;
        let resolved = self.review.restricted_path(access, named);
        let is_outside = access == Access::Write
            && !policy.places.is_inside(&resolved)
            && !HARMLESS_TARGETS.iter().any(|target| named == Path::new(target));
        let outside = (is_outside && policy.allow.path(access, &resolved).is_none())
            .then(|| format!("changes {}, outside the workspace", resolved.display()));
        if let Some(reason) =
            self.review.protection(access, named, &resolved).or(outside).filter(|_| outer.cover < Cover::Exact)
        {
            self.review.doubt(Some(Approval::All), reason, exact_rule(outer.words));
        }
        if recurses {
            self.tree(access, &resolved, &Reach::EVERYTHING, outer);
        }
    }

    /// They may be secret, or denied.
    fn unknown_files(&mut self, access: Access, cover: Cover, rule: Option<Rule>) {
        let reason = format!(
            "{} files whose names are only known when it runs",
            if access == Access::Read { "reads" } else { "changes" }
        );
        if self.review.policy.deny.has_paths(access) {
            self.review.doubt(None, reason, None);
        } else if cover < Cover::Exact {
            self.review.doubt(Some(Approval::All), reason, rule);
        }
    }

    fn reader(&mut self, reading: &Reading, outer: Outer) {
        let places = &self.review.policy.places;
        let folders = self.folders.possible.clone();
        for (index, folder) in folders.iter().enumerate() {
            let is_likeliest = index + 1 == folders.len();
            let sure = reading.files.iter().map(|text| (folder.join(text), is_likeliest));
            let unsure = reading.maybe_files.iter().map(|text| (folder.join(text), false));
            for (named, _) in sure
                .chain(unsure)
                .filter(|(path, is_sure)| (*is_sure || path.exists()) && path != Path::new("/dev/null"))
            {
                let resolved = self.read(&named, outer.cover);
                if let Some(reach) = &reading.reach {
                    self.tree(Access::Read, &resolved, reach, outer);
                }
            }
            let current = self.read(folder, outer.cover);
            if let Some(reach) = reading.reach.as_ref().filter(|_| reading.may_use_current) {
                // git shows the whole repository from any folder in it.
                let is_wider = *reach == Reach::Tracked && places.is_inside(&current);
                let root = files::git_root(&current).filter(|_| is_wider).unwrap_or(&current);
                self.tree(Access::Read, root, reach, outer);
            }
        }
    }

    fn read(&mut self, named: &Path, cover: Cover) -> PathBuf {
        let resolved = self.review.restricted_path(Access::Read, named);
        if cover < Cover::Exact {
            self.review.protected_path(Access::Read, named, &resolved);
        }
        if cover == Cover::None {
            self.review.ordinary_path(Access::Read, &resolved);
        }
        resolved
    }

    fn tree(&mut self, access: Access, folder: &Path, reach: &Reach, outer: Outer) {
        if let Some(reason) = self.review.tree(access, folder, reach).filter(|_| outer.cover < Cover::Exact) {
            self.review.doubt(Some(Approval::All), reason, exact_rule(outer.words));
        }
    }

    /// What the list of readers cannot tell from words alone.
    fn is_safe_here(&self, program: &str, reading: &Reading) -> bool {
        let places = &self.review.policy.places;
        self.folders.possible.iter().all(|folder| match program {
            // A clone cannot bring its own `.git`, but it can bring a bare repository, with a config that runs code.
            "git" => {
                !files::resolve(folder).ancestors().take_while(|folder| places.is_inside(folder)).any(is_git_folder)
            }
            // It follows the links in a folder.
            "diff" => reading.files.iter().all(|file| !folder.join(file).is_dir()),
            _ => true,
        })
    }

    fn redirection(&mut self, access: Access, target: &Word) {
        // bash opens a connection for these.
        if target.text.starts_with("/dev/tcp/") || target.text.starts_with("/dev/udp/") {
            self.review.changes = true;
            return self.review.doubt(Some(Approval::All), "uses the network".into(), None);
        }
        match self.folders.expand(target).filter(|_| !self.folders.is_lost || target.text.starts_with('/')) {
            Some(texts) => {
                texts.iter().flat_map(|text| self.folders.locate(text)).for_each(|path| self.review.path(access, &path))
            }
            // The commands of a process substitution are judged themselves.
            None if target.text.starts_with("<(") || target.text.starts_with(">(") => {}
            None => self.unknown_files(access, Cover::None, None),
        }
    }
}

fn spell(words: &[Word]) -> String {
    words.iter().map(|word| shell::quote(&word.text)).collect::<Vec<_>>().join(" ")
}

fn exact_rule(words: &[Word]) -> Option<Rule> {
    let is_spellable = (1..=MAX_RULE_WORDS).contains(&words.len())
        && words.iter().map(|word| word.text.len()).sum::<usize>() <= MAX_RULE_BYTES
        && words.iter().all(|word| !word.is_dynamic && !word.text.contains('\n'));
    is_spellable.then(|| Rule::Command(spell(words)))
}
