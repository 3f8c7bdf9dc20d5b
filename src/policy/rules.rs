//! What a rule matches.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use super::{
    places::Places,
    shell::{self, Word},
};
use crate::{
    config::Rule,
    platform::{self, files},
    protocol::words::{has_word, split_first},
};

/// A rule that restricts is read widely, and one that permits narrowly.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Permit,
    Restrict,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone)]
pub struct Rules {
    purpose: Purpose,
    rules: Vec<(Rule, Matcher)>,
    /// A copy of the workspace and its original. A path in the copy is judged as its counterpart.
    pub copy: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone)]
enum Matcher {
    /// The rule's own text is enough.
    Name,
    /// No words if the rule is not one simple command; it then matches only the very same line.
    Command(Vec<Word>),
    Path {
        access: Access,
        globs: GlobSet,
        /// Whether the pattern itself names a protected place, as `.env` does and `src/**` does not.
        is_deliberate: bool,
    },
}

/// `mcp__SERVER` and a `*` at the end stand for several.
pub fn covers_tool(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (pattern.to_lowercase(), name.to_lowercase());
    match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => {
            pattern == name || (pattern.starts_with("mcp__") && name.splitn(3, "__").take(2).eq(pattern.split("__")))
        }
    }
}

impl Rules {
    pub fn new(purpose: Purpose, rules: &[Rule], places: &Places) -> Result<Self> {
        let mut compiled = Self { purpose, rules: Vec::new(), copy: None };
        rules.iter().try_for_each(|rule| compiled.add(rule, places))?;
        Ok(compiled)
    }

    pub fn add(&mut self, rule: &Rule, places: &Places) -> Result<()> {
        let (Rule::Command(text) | Rule::Read(text) | Rule::Edit(text) | Rule::Database(text)) = rule else {
            self.rules.push((rule.clone(), Matcher::Name));
            return Ok(());
        };
        if self.purpose == Purpose::Permit {
            return self.compile(rule, text, places);
        }
        let is_several = text.contains(":*,") || ["),", ") "].iter().any(|gap| starts_rule_after(text, gap));
        ensure!(!is_several, "{rule} is several rules in one, and would match nothing; give each by itself");
        readings(rule, text).iter().try_for_each(|reading| self.compile(rule, reading, places))
    }

    fn compile(&mut self, rule: &Rule, pattern: &str, places: &Places) -> Result<()> {
        let path = |access| {
            let globs = path_globs(pattern, self.purpose, places)
                .with_context(|| format!("the rule {rule} has a faulty pattern"))?;
            let named = places.workspace.join(platform::expand_tilde(pattern));
            anyhow::Ok(Matcher::Path { access, globs, is_deliberate: places.is_powerful(&named) })
        };
        let matcher = match rule {
            Rule::Tool(_) | Rule::Host(_) | Rule::Database(_) => Matcher::Name,
            Rule::Command(_) => Matcher::Command(command_pattern(pattern)),
            Rule::Read(_) => path(Access::Read)?,
            Rule::Edit(_) => path(Access::Write)?,
        };
        self.rules.push((rule.clone(), matcher));
        Ok(())
    }

    fn covers(&self, globs: &GlobSet, path: &Path) -> bool {
        let Some((copy, original)) = &self.copy else { return globs.is_match(path) };
        match path.strip_prefix(copy) {
            Ok(rest) => globs.is_match(original.join(rest).components().as_path()),
            // What is allowed in the workspace is allowed in the copy alone.
            Err(_) => globs.is_match(path) && (self.purpose == Purpose::Restrict || !path.starts_with(original)),
        }
    }

    fn find(&self, test: impl Fn(&Rule, &Matcher) -> bool) -> Option<&Rule> {
        self.rules.iter().find(|(rule, matcher)| test(rule, matcher)).map(|(rule, _)| rule)
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub fn has_paths(&self, wanted: Access) -> bool {
        self.find(|_, matcher| matches!(matcher, Matcher::Path { access, .. } if *access == wanted)).is_some()
    }

    pub fn tool(&self, name: &str) -> Option<&Rule> {
        self.find(|rule, _| matches!(rule, Rule::Tool(own) if covers_tool(own, name)))
    }

    /// A rule that restricts a domain also holds for those under it.
    pub fn host(&self, name: &str) -> Option<&Rule> {
        let is_under = |domain: &str| name.strip_suffix(domain).is_some_and(|start| start.ends_with('.'));
        self.find(|rule, _| match rule {
            Rule::Host(own) => match own.strip_prefix("*.") {
                Some(domain) => is_under(domain),
                None => own == name || own == "*" || (self.purpose == Purpose::Restrict && is_under(own)),
            },
            _ => false,
        })
    }

    pub fn exactly(&self, wanted: &Rule) -> Option<&Rule> {
        self.find(|rule, _| rule == wanted)
    }

    pub fn database(&self, name: &str) -> Option<&Rule> {
        let is_named = |own: &str| own == "*" || own.trim_matches(['"', '\'']).eq_ignore_ascii_case(name);
        self.find(|rule, _| matches!(rule, Rule::Database(own) if is_named(own)))
    }

    pub fn path(&self, wanted: Access, path: &Path) -> Option<&Rule> {
        self.find(|_, matcher| matches!(matcher, Matcher::Path { access, globs, .. } if *access == wanted && self.covers(globs, path)))
    }

    pub fn protected_path(&self, wanted: Access, path: &Path) -> Option<&Rule> {
        self.find(|_, matcher| matches!(matcher, Matcher::Path { access, globs, is_deliberate: true } if *access == wanted && self.covers(globs, path)))
    }

    /// A rule for this very line, or for every line.
    pub fn line(&self, line: &str) -> Option<&Rule> {
        self.find(|rule, matcher| match (rule, matcher) {
            (Rule::Command(pattern), Matcher::Command(words)) => {
                (words.is_empty() && pattern == line.trim()) || (pattern == "*" && self.purpose == Purpose::Restrict)
            }
            _ => false,
        })
    }

    fn find_command(&self, test: impl Fn(&[Word]) -> bool) -> Option<&Rule> {
        self.find(|_, matcher| matches!(matcher, Matcher::Command(pattern) if !pattern.is_empty() && test(pattern)))
    }

    pub fn command(&self, words: &[Word]) -> Option<&Rule> {
        self.find_command(|pattern| matches_words(pattern, words))
    }

    /// A matching rule whose own first words pass the test, or that has none, as `Bash(*)`.
    pub fn command_naming(&self, words: &[Word], test: impl Fn(&[Word]) -> bool) -> Option<&Rule> {
        self.find_command(|pattern| {
            let fixed = pattern.split(|word| !word.is_literal()).next().unwrap_or_default();
            matches_words(pattern, words) && (fixed.is_empty() || test(fixed))
        })
    }

    /// A rule without wildcards: the user has seen every word.
    pub fn exact_command(&self, words: &[Word]) -> Option<&Rule> {
        self.find_command(|pattern| pattern.iter().all(Word::is_literal) && matches_words(pattern, words))
    }

    /// A rule that would match for some value of the command's first unknown word.
    pub fn possible_command(&self, words: &[Word]) -> Option<&Rule> {
        let known = words.iter().position(|word| word.is_dynamic)?;
        self.find_command(|pattern| pattern.len() > known && matches_words(&pattern[..known], &words[..known]))
    }
}

fn starts_rule_after(text: &str, gap: &str) -> bool {
    let is_name = |name: &str| has_word("bash read edit write webfetch sql", name.trim());
    text.split(gap).skip(1).any(|rest| rest.split_once('(').is_some_and(|(name, _)| is_name(name)))
}

/// A restriction's own pattern, and what else its writer may have meant. One that matched nothing would fail in silence.
fn readings(rule: &Rule, pattern: &str) -> Vec<String> {
    let unquoted = ['"', '\''].iter().find_map(|quote| pattern.strip_prefix(*quote)?.strip_suffix(*quote));
    let plain = unquoted.unwrap_or(pattern).replace('\u{a0}', " ");
    let mut all = vec![pattern.to_owned()];
    if let Rule::Command(_) = rule {
        let stem = plain.trim_end_matches(['*', ' ']);
        let open = match stem.strip_suffix(':') {
            _ if !plain.ends_with('*') => plain.clone(),
            Some(words) => format!("{words} *"),
            // `rm -rf*` goes on in that word and in further ones.
            None if !plain.ends_with(" *") => format!("{plain} *"),
            None => plain.clone(),
        };
        let (program, rest) = split_first(&open);
        all.extend([format!("{} {rest}", program.to_lowercase()).trim_end().to_owned(), open]);
    } else {
        let path = |part: &str| part.trim_end_matches(":*").replace('\\', "/").replace("$HOME", "~");
        all.extend(plain.split(", ").map(path).filter(|path| !path.is_empty() && Glob::new(path).is_ok()));
    }
    all.dedup();
    all
}

fn command_pattern(pattern: &str) -> Vec<Word> {
    let pattern = pattern.strip_suffix(":*").map_or_else(|| pattern.to_owned(), |prefix| format!("{prefix} *"));
    let home = platform::variable("HOME");
    match shell::split(&pattern, home.as_deref()).as_deref() {
        Ok([command]) if command.reads.is_empty() && command.writes.is_empty() => {
            let words = [command.assignments.as_slice(), &command.words].concat();
            if words.iter().any(|word| word.is_dynamic) { Vec::new() } else { words }
        }
        _ => Vec::new(),
    }
}

/// A lone `*` stands for any number of words; within a word it stays within that word.
fn matches_words(pattern: &[Word], words: &[Word]) -> bool {
    // Entry N tells whether the pattern so far can match the first N words.
    let mut reached = vec![false; words.len() + 1];
    reached[0] = true;
    for wanted in pattern {
        if wanted.glob.as_deref() == Some("*") {
            let first = reached.iter().position(|reached| *reached).unwrap_or(reached.len());
            reached[first..].fill(true);
            continue;
        }
        let glob = wanted.glob.as_deref().and_then(|glob| glob::Pattern::new(glob).ok());
        for (at, word) in words.iter().enumerate().rev() {
            let fits =
                || glob.as_ref().map_or(wanted.text == word.text && !word.is_dynamic, |glob| glob.matches(&word.text));
            reached[at + 1] = reached[at] && fits();
        }
        reached[0] = false;
    }
    reached[words.len()]
}

/// As in `.gitignore`, a pattern without a slash matches at any depth, and a folder stands for all that is in it.
fn path_globs(pattern: &str, purpose: Purpose, places: &Places) -> Result<GlobSet> {
    let restricts = purpose == Purpose::Restrict;
    let pattern =
        pattern.strip_suffix("/**").map_or(pattern.trim_end_matches('/').to_owned(), |folder| format!("{folder}/"));
    let mut bases = Vec::new();
    if !pattern.contains('/') && pattern != "~" && pattern != "." && pattern != ".." && !pattern.is_empty() {
        bases.push((if restricts { PathBuf::from("/") } else { places.workspace.clone() }, format!("**/{pattern}")));
    }
    let (fixed, wild) = split_fixed(if pattern.is_empty() { "/" } else { &pattern });
    let named = places.workspace.join(platform::expand_tilde(fixed));
    bases.push((files::resolve(&named), wild.to_owned()));
    if restricts {
        bases.push((named.components().collect(), wild.to_owned()));
        // Other agents write `/src` for the project's own.
        bases.push((files::resolve(&places.workspace.join(fixed.trim_start_matches('/'))), wild.to_owned()));
    }
    let mut globs = GlobSetBuilder::new();
    for (base, wild) in bases {
        let whole = format!("{}/{wild}", globset::escape(base.to_string_lossy().trim_end_matches('/')));
        for ending in ["", "/**"] {
            let glob = format!("{}{ending}", whole.trim_end_matches('/'));
            globs.add(GlobBuilder::new(&glob).literal_separator(true).case_insensitive(restricts).build()?);
        }
    }
    Ok(globs.build()?)
}

/// Splits a glob into its leading folders, which have no wildcard, and the rest.
pub fn split_fixed(pattern: &str) -> (&str, &str) {
    match pattern.find(['*', '?', '[', '{']) {
        None => (pattern, ""),
        Some(wildcard) => pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1)),
    }
}
