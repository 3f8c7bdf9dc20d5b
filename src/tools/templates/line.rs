//! A command line with `{{placeholders}}`. Each value is quoted for the very place where it stands, and a place where
//! no quoting would hold is refused.

use anyhow::{Result, bail, ensure};

use crate::{
    policy::shell::{self, Command, Unclear, Word},
    protocol::words::has_word,
};

/// Within these the shell evaluates even quoted text, or quotes in another way.
const UNQUOTABLE: [&str; 9] = ["`", "<<", "((", "[[", "$[", "$'", "$\"", "#", "case "];
/// They take their arguments as code, or as names whose subscripts are.
const EVALUATORS: &str =
    "eval ssh let trap watch declare typeset local export readonly unset read mapfile alias for source";
/// These do after `-c` and the like, and when they read their input.
const INTERPRETERS: &str = "sh bash dash zsh ksh fish su python python3 node perl ruby php";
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
            let is_to_file = rest.strip_prefix(">&").is_some_and(|to| {
                !["1", "2", "-"].contains(&to.split([' ', ';', '|', ')', '\n']).next().unwrap_or(to))
            });
            doubt = doubt.or((is_to_file && ["", "("].contains(&inside)).then_some(">&"));
            match (inside, letter) {
                ("'", '\'') | ("\"", '"') | ("(", ')') | ("${", '}') => drop(open.pop()),
                ("'", _) => {}
                (_, '\\') => {
                    ensure!(placeholder(&rest[1..]).is_none(), "a backslash cannot stand before a placeholder");
                    // It may join two halves of a sign.
                    doubt = doubt.or((rest[1..].starts_with('\n') && !is_word_start)
                        .then_some("a line that is joined within a word"));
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

    /// Quoting gets a value to a program as text. This looks for programs that then make code of it.
    fn refuse_evaluation(&self) -> Result<()> {
        let line = self.filled(|_| Ok(PROBE.into()))?;
        let texts = |words: Vec<Word>| Vec::from_iter(words.into_iter().map(|word| word.text));
        let commands = match shell::split(&line, None) {
            _ if self.slots.is_empty() => return Ok(()),
            Ok(commands) => commands,
            Err(Unclear(what)) => bail!("it has {what}; put that part in a script"),
        };
        let is_one_of = |names, word: &String| has_word(names, word.rsplit('/').next().unwrap_or(word));
        for Command { assignments, words, .. } in commands {
            let (words, has_value) = (texts(words), |word: &String| word.contains(PROBE));
            ensure!(
                !words.is_empty() || !texts(assignments).iter().any(has_value),
                "a variable's value can run as code; use the placeholder itself"
            );
            let interpreter = words.iter().position(|word| is_one_of(INTERPRETERS, word));
            let its_own = interpreter.map_or(&[][..], |at| &words[at + 1..]);
            let options = its_own.iter().take_while(|word| word.starts_with('-')).count();
            let reads_script = interpreter == Some(0) && options == its_own.len();
            let is_script = its_own.iter().take(options + 1).any(has_value)
                || its_own.array_windows().any(|[flag, script]| flag == "-c" && has_value(script));
            let is_name = |at: usize| {
                words[..at].iter().any(|word| is_one_of(EVALUATORS, word))
                    || (at == 2 && words[1] == "-v" && has_word("printf test [", &words[0]))
            };
            let is_evaluated = (0..words.len()).any(|at| has_value(&words[at]) && (at == 0 || is_name(at)));
            ensure!(
                !(reads_script || is_script || is_evaluated),
                "a value could run as code; pass it to a script as an argument"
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
