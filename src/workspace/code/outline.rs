//! Finding definitions a line at a time, by their shape. A grammar for each language would double the binary, and a
//! ranking can bear the odd miss.

use std::path::Path;

use crate::protocol::words::{first_word, has_word, identifiers, is_identifier};

pub struct Language {
    endings: &'static str,
    /// Each is followed by the name that it defines.
    keywords: &'static [&'static str],
    /// Likewise, but a local variable is no definition.
    variables: &'static [&'static str],
    /// Finds what no keyword announces. It gets the line without its indentation, and whether it had any.
    other: fn(&str, bool) -> Option<&str>,
}

#[rustfmt::skip]
const LANGUAGES: &[Language] = &[
    Language { endings: "rs", keywords: &["fn", "struct", "enum", "trait", "union", "macro_rules"],
        variables: &["const", "static", "type"], other: |_, _| None },
    Language { endings: "py pyi", keywords: &["def", "class"], variables: &[], other: constant },
    Language { endings: "js jsx mjs cjs ts tsx mts cts vue svelte", keywords: &["function", "class", "interface", "enum"],
        variables: &["const", "let", "var", "type"], other: method },
    Language { endings: "go", keywords: &["func"], variables: &["const", "var", "type"], other: |_, _| None },
    Language { endings: "c h cc cpp cxx hh hpp hxx ino m mm", keywords: &[], variables: &[], other: c_definition },
    Language { endings: "java kt kts scala cs", keywords: &["class", "interface", "enum", "record", "object", "fun", "def"],
        variables: &["val", "var", "typealias"], other: |code, _| function(code).filter(|(head, _)| !head.is_empty()).map(|(_, name)| name) },
    Language { endings: "sh bash zsh", keywords: &["function"], variables: &[], other: shell_function },
];

#[rustfmt::skip]
const MODIFIERS: &[&str] = &[
    "pub", "async", "unsafe", "extern", "export", "default", "declare", "abstract", "public", "private",
    "protected", "internal", "static", "final", "open", "override", "suspend", "data", "sealed", "inline",
];
#[rustfmt::skip]
const STATEMENTS: &[&str] = &[
    "if", "else", "for", "while", "do", "switch", "case", "return", "catch", "new",
    "throw", "await", "yield", "try", "when", "with", "super", "this", "sizeof", "assert", "defined",
];

pub struct Definition<'a> {
    /// From 0.
    pub line: usize,
    pub name: &'a str,
}

/// Its number, which tells a name in one language from the same in another, and the language.
pub fn language(path: &Path, text: &str) -> Option<(u32, &'static Language)> {
    let by_first_line = || {
        let words = || identifiers(text.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default());
        let is_python = words().any(|word| word.starts_with("python"));
        is_python.then_some("py").or(words().any(|word| word.ends_with("sh")).then_some("sh"))
    };
    let ending = path.extension().map_or_else(by_first_line, |ending| ending.to_str())?;
    (0..).zip(LANGUAGES).find(|(_, language)| has_word(language.endings, ending))
}

pub fn is_comment(code: &str) -> bool {
    ["//", "/*", "* ", "# ", "#[", "@"].iter().any(|mark| code.starts_with(mark)) || matches!(code, "*" | "#" | "*/")
}

impl Language {
    pub fn definitions<'a>(&self, text: &'a str) -> Vec<Definition<'a>> {
        let definition = |(line, text): (usize, &'a str)| {
            let code = text.trim_ascii();
            let is_indented = text.starts_with([' ', '\t']);
            let name = self.announced(code, is_indented).or_else(|| (self.other)(code, is_indented))?;
            name.starts_with(|first: char| !first.is_ascii_digit()).then_some(Definition { line, name })
        };
        text.lines().enumerate().filter_map(definition).collect()
    }

    fn announced<'a>(&self, mut code: &'a str, is_indented: bool) -> Option<&'a str> {
        let mut is_announced = false;
        while let (word, rest) = first_word(code)
            && !word.is_empty()
        {
            let is_followed = rest.starts_with([' ', '*', '!', '(']);
            if is_followed && (self.keywords.contains(&word) || self.variables.contains(&word)) {
                is_announced = self.keywords.contains(&word) || !is_indented;
            } else if is_announced && rest.starts_with('.') {
                // Kotlin's `fun String.shout()`.
            } else if is_announced && word != "mut" {
                // Prose that starts with such a word goes on with more words.
                let next = first_word(rest.trim_ascii_start()).0;
                let may_follow = ["", "extends", "implements"].contains(&next) || !is_indented;
                return (may_follow && word != "extends").then_some(word);
            } else if !is_announced && !MODIFIERS.contains(&word) {
                return None;
            }
            code = past_brackets(rest.trim_start_matches([' ', '*', '!', '.']), word);
        }
        None
    }
}

/// Skips what stands in `pub(crate)`, `func (r *Reader)`, `fun <T>` and `extern "C"`.
fn past_brackets<'a>(code: &'a str, word: &str) -> &'a str {
    let end = match (word, code.as_bytes().first()) {
        ("pub" | "func", Some(b'(')) => ')',
        ("fun", Some(b'<')) => '>',
        ("extern", Some(b'"')) => '"',
        _ => return code,
    };
    code[1..].split_once(end).map_or("", |(_, rest)| rest.trim_ascii_start())
}

fn constant(code: &str, is_indented: bool) -> Option<&str> {
    let (name, rest) = first_word((!is_indented).then_some(code)?);
    let is_assigned = rest.starts_with(" = ") || rest.starts_with(": ");
    (is_assigned && !name.contains(char::is_lowercase)).then_some(name)
}

/// `TYPE name(`, with what stands before the name.
fn function(code: &str) -> Option<(&str, &str)> {
    let start =
        Some(code).filter(|code| !code.ends_with(';') && !is_comment(code))?.split_once('(')?.0.trim_ascii_end();
    let head = start.trim_end_matches(is_identifier);
    let is_declaration = head.chars().all(|letter| is_identifier(letter) || " \t*&:<>,[]~?#".contains(letter));
    let is_statement = || identifiers(start).any(|word| STATEMENTS.contains(&word));
    (is_declaration && !head.ends_with(", ") && !is_statement()).then_some((head, &start[head.len()..]))
}

fn method(code: &str, _: bool) -> Option<&str> {
    let is_call = || ["=>", "function", "'", "\"", "({"].iter().any(|sign| code.contains(sign));
    function(Some(code).filter(|code| code.ends_with('{'))?).filter(|_| !is_call()).map(|(_, name)| name)
}

fn c_definition(code: &str, is_indented: bool) -> Option<&str> {
    let last_word = || identifiers(code.strip_suffix(';').filter(|_| !is_indented && !code.contains('('))?).last();
    match first_word(code.strip_prefix("typedef ").filter(|_| !code.ends_with(';')).unwrap_or(code)) {
        ("", rest) if rest.starts_with("#define") => identifiers(rest).nth(1),
        ("", rest) if rest.starts_with('}') => last_word(),
        ("typedef", _) => last_word(),
        ("struct" | "class" | "enum" | "union", rest) if !rest.contains(['(', ';', '=', '*']) => {
            identifiers(rest).find(|word| *word != "class")
        }
        _ if is_indented && !code.ends_with('{') => None,
        _ => {
            let is_declared =
                |head: &str| !head.starts_with('#') && (!is_indented || (head.contains(' ') && !head.contains(" < ")));
            function(code).filter(|(head, _)| is_declared(head)).map(|(_, name)| name)
        }
    }
}

fn shell_function(code: &str, _: bool) -> Option<&str> {
    let name = code.split_once("()")?.0.trim_ascii_end();
    name.chars().all(|letter| is_identifier(letter) || letter == '-').then_some(name)
}
