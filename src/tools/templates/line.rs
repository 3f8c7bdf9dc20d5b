//! A command line with `{{placeholders}}`. Each value is quoted for the very place where it stands, and a place where
//! no quoting would hold is refused.

use anyhow::{Result, bail, ensure};

use crate::policy::shell;

/// Within these the shell evaluates even quoted text, or quotes in another way.
const UNQUOTABLE: [&str; 9] = ["`", "<<", "((", "[[", "$[", "$'", "$\"", "#", "case "];
/// They take their arguments, or the one after `-c` or `-e`, as code.
const EVALUATORS: [&str; 10] = ["eval", "ssh", "let", "trap", "watch", "declare", "typeset", "local", "unset", "alias"];
const INTERPRETERS: [&str; 11] =
    ["sh", "bash", "dash", "zsh", "su", "python", "python3", "node", "perl", "ruby", "php"];
/// Stands in for every value while the line is examined.
const PROBE: &str = "\u{e000}";

pub struct Line {
    pub text: String,
    /// Each with the text before it, and the quote that is open there.
    slots: Vec<(String, String, &'static str)>,
    end: String,
}

/// The name in a placeholder at the start, and the placeholder's length. Go's `{{.Name}}` is none.
fn placeholder(text: &str) -> Option<(&str, usize)> {
    let inner = &text.strip_prefix("{{")?[..text.find("}}")?.checked_sub(2)?];
    let is_name = !inner.trim().is_empty()
        && inner.trim().chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter));
    is_name.then_some((inner.trim(), inner.len() + 4))
}

impl Line {
    pub fn parse(text: &str) -> Result<Self> {
        let (mut slots, mut open, mut start, mut at, mut doubt) = (Vec::new(), Vec::new(), 0, 0, None);
        while let Some(letter) = text[at..].chars().next() {
            let (rest, inside, mut step) = (&text[at..], open.last().copied().unwrap_or(""), letter.len_utf8());
            if let Some((name, length)) = placeholder(rest) {
                let after = text[start..at].ends_with('$') && inside != "'";
                if let Some(sign) = doubt.or(open.contains(&"${").then_some("${")).or(after.then_some("$")) {
                    bail!(
                        "a value could run as code after {sign}; put that part in a script, and pass {{{{{name}}}}} to it"
                    );
                }
                slots.push((text[start..at].to_owned(), name.to_owned(), if inside == "(" { "" } else { inside }));
                (start, at) = (at + length, at + length);
                continue;
            }
            let is_word_start =
                text[..at].chars().next_back().is_none_or(|before| before.is_whitespace() || ";&|(".contains(before));
            let counts = |sign: &&str| match *sign {
                "`" | "$[" => true,
                "((" => inside != "\"",
                "#" | "case " => inside != "\"" && is_word_start,
                _ => inside != "\"",
            };
            doubt =
                doubt.or(UNQUOTABLE.into_iter().filter(|sign| inside != "'" && rest.starts_with(sign)).find(counts));
            match (inside, letter) {
                ("'", '\'') | ("\"", '"') | ("(", ')') | ("${", '}') => drop(open.pop()),
                ("'", _) => {}
                (_, '\\') => {
                    ensure!(placeholder(&rest[1..]).is_none(), "a backslash cannot stand before a placeholder");
                    step += rest[1..].chars().next().map_or(0, char::len_utf8);
                }
                (_, '$') if rest.starts_with("$((") => doubt = Some("$(("),
                (_, '$') if rest.starts_with("$(") || (rest.starts_with("${") && placeholder(&rest[1..]).is_none()) => {
                    open.push(if rest.starts_with("$(") { "(" } else { "${" });
                    step += 1;
                }
                ("\"", _) => {}
                ("${", '\'') => doubt = Some("${"),
                (_, '\'') => open.push("'"),
                (_, '"') => open.push("\""),
                (_, '(') => open.push("("),
                _ => {}
            }
            at += step;
        }
        let line = Self { text: text.into(), slots, end: text[start..].into() };
        line.refuse_evaluation().map(|()| line)
    }

    fn refuse_evaluation(&self) -> Result<()> {
        let line = self.filled(|_| Ok(PROBE.into()))?;
        let words: Vec<Vec<String>> = match shell::split(&line, None) {
            Ok(commands) => {
                commands.into_iter().map(|command| command.words.into_iter().map(|word| word.text).collect()).collect()
            }
            Err(_) => shlex::split(&line).into_iter().collect(),
        };
        for (words, at) in words
            .iter()
            .flat_map(|words| (0..words.len()).filter(|at| words[*at].contains(PROBE)).map(move |at| (words, at)))
        {
            let is_one_of = |names: &[&str], word: &String| names.contains(&word.rsplit('/').next().unwrap_or(word));
            let is_code_flag = |word: &String| {
                word.starts_with('-') && (word.ends_with(['c', 'e', 'p', 'r']) && word.len() <= 4 || word == "--eval")
            };
            let is_script = words[..at].last().is_some_and(is_code_flag)
                && words[..at].iter().any(|word| is_one_of(&INTERPRETERS, word));
            ensure!(at > 0, "a placeholder cannot stand for the program");
            ensure!(
                !is_script && !is_one_of(&EVALUATORS, &words[0]),
                "{} would run a value as code; pass it to a script as an argument",
                words[0]
            );
        }
        Ok(())
    }

    /// Each once.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let is_first =
            |(at, (_, name, _)): &(usize, &(_, String, _))| self.slots[..*at].iter().all(|(_, other, _)| other != name);
        self.slots.iter().enumerate().filter(is_first).map(|(_, (_, name, _))| name.as_str())
    }

    pub fn filled(&self, value: impl Fn(&str) -> Result<String>) -> Result<String> {
        let mut line = String::new();
        for (before, name, quote) in &self.slots {
            let value = value(name)?;
            ensure!(!value.contains('\0'), "{name} holds a NUL, which no command can take");
            // Alone between spaces, a plain word needs no quotes, and reads better in a question.
            let is_alone = quote.is_empty()
                && before.ends_with(' ')
                && !value.starts_with(|letter: char| letter.is_ascii_digit())
                && !value.contains('=');
            let quoted = if is_alone { shell::quote(&value) } else { format!("'{}'", value.replace('\'', r"'\''")) };
            line.extend([before, *quote, &quoted, quote]);
        }
        Ok(line + &self.end)
    }
}
