//! Splits a bash command line into the simple commands that it may run.
//!
//! It is no shell parser. It follows quoting, operators, redirections and substitutions far enough to find every
//! command, marks each word whose value it cannot know, and gives up on everything else.

mod words;

use std::mem;

use words::Letters;

/// Keeps nested substitutions off the end of the stack.
const MAX_DEPTH: u32 = 16;

/// Why a line could not be split, as the end of "it has ...".
#[derive(Debug, PartialEq)]
pub struct Unclear(pub &'static str);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word {
    /// Without its quotes. Expansions stand as they were written.
    pub text: String,
    /// Present if the shell matches it against file names. Quoted parts are escaped.
    pub glob: Option<String>,
    /// Its value is only known when it runs.
    pub is_dynamic: bool,
}

impl Word {
    pub fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn is_literal(&self) -> bool {
        !self.is_dynamic && self.glob.is_none()
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Command {
    /// `NAME=value` words before the program.
    pub assignments: Vec<Word>,
    pub words: Vec<Word>,
    /// Targets of redirections.
    pub reads: Vec<Word>,
    pub writes: Vec<Word>,
    /// A here-document or here-string gives it text that may hold variables.
    pub has_expanding_input: bool,
    /// It runs once, in the shell itself, whatever came before it.
    pub is_certain: bool,
}

/// `home` is the value of `~` and `$HOME`.
pub fn split(line: &str, home: Option<&str>) -> Result<Vec<Command>, Unclear> {
    let mut splitter = Splitter::new(line, home, 0);
    splitter.list()?;
    if !splitter.rest.is_empty() {
        return Err(Unclear("an unmatched bracket"));
    }
    let Splitter { mut commands, is_flat, .. } = splitter;
    commands.iter_mut().for_each(|command| command.is_certain &= is_flat);
    Ok(commands)
}

struct HereDocument {
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
}

struct Splitter<'a> {
    rest: &'a str,
    home: Option<&'a str>,
    depth: u32,
    commands: Vec<Command>,
    /// Their bodies start on the next line.
    here_documents: Vec<HereDocument>,
    /// No subshell, background job, branch or loop so far.
    is_flat: bool,
}

impl<'a> Splitter<'a> {
    fn new(rest: &'a str, home: Option<&'a str>, depth: u32) -> Self {
        Self { rest, home, depth, commands: Vec::new(), here_documents: Vec::new(), is_flat: true }
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|letter| !keep(letter)).unwrap_or(self.rest.len()))
    }

    fn next(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.take(letter.len_utf8());
        Some(letter)
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
    }

    fn skip_blanks_and_comment(&mut self) {
        self.skip_blanks();
        if self.rest.starts_with('#') {
            self.take_while(|letter| letter != '\n');
        }
    }

    fn skip_lines(&mut self) -> Result<(), Unclear> {
        self.skip_blanks_and_comment();
        while self.eat("\n") {
            self.here_document_bodies()?;
            self.skip_blanks_and_comment();
        }
        Ok(())
    }

    /// Reads commands up to the end or a closing bracket, which it leaves.
    fn list(&mut self) -> Result<(), Unclear> {
        let mut command = Command { is_certain: true, ..Command::default() };
        loop {
            self.skip_blanks_and_comment();
            if self.rest.is_empty() || self.rest.starts_with(')') {
                self.finish(command);
                return Ok(());
            }
            if self.redirection(&mut command)? {
                continue;
            }
            if let Some(operator) = ["&&", "||", "|&", "|", "&", ";;&", ";;", ";&", ";", "\n"]
                .into_iter()
                .find(|operator| self.eat(operator))
            {
                self.is_flat &= operator != "&";
                command.is_certain &= !matches!(operator, "|" | "|&");
                // A line break after `&&` or `|` ends nothing.
                let is_certain =
                    operator == ";" || (operator == "\n" && (command.is_certain || !command.words.is_empty()));
                self.finish(mem::replace(&mut command, Command { is_certain, ..Command::default() }));
                match operator {
                    "\n" => self.here_document_bodies()?,
                    ";;&" | ";;" | ";&" => self.case_patterns()?,
                    _ => {}
                }
            } else if self.eat("(") {
                self.bracket(&mut command)?;
            } else {
                let letters = self.word()?;
                self.add_word(&mut command, letters)?;
            }
        }
    }

    /// A loop, a function or the like stands as a command of its own, which no list calls read-only.
    fn construct(&mut self, keyword: &str) {
        self.is_flat = false;
        self.commands.push(Command { words: vec![Word::plain(keyword)], ..Command::default() });
    }

    /// Reads what an opening bracket begins, which has been taken.
    fn bracket(&mut self, command: &mut Command) -> Result<(), Unclear> {
        let is_bare = command.assignments.is_empty();
        match command.words.as_slice() {
            [] if command.assignments.last().is_some_and(|last| last.text.ends_with('=')) => {
                while self.skip_lines().map(|()| !self.eat(")"))? {
                    self.word()?;
                }
            }
            words if is_bare && words.iter().all(|word| word.text == "for") && self.eat("(") => {
                self.arithmetic()?;
                self.construct("let");
                command.words.clear();
            }
            [] if is_bare => self.nested()?,
            // Its body is judged as if it ran here.
            [_] if is_bare && self.eat(")") => {
                self.construct("function");
                command.words.clear();
            }
            _ => return Err(Unclear("a bracket in an unusual place")),
        }
        Ok(())
    }

    /// Reads up to the closing `))`.
    fn arithmetic(&mut self) -> Result<(), Unclear> {
        self.take_while(|letter| !"()`'\"\\[\n".contains(letter));
        if self.eat("))") { Ok(()) } else { Err(Unclear("nested arithmetic")) }
    }

    /// Reads the `a | b)` before a branch of `case`, or its end.
    fn case_patterns(&mut self) -> Result<(), Unclear> {
        self.skip_lines()?;
        let is_bracketed = self.eat("(");
        loop {
            self.skip_blanks();
            let letters = self.word()?;
            self.skip_blanks();
            if (letters.word.text == "esac" && !letters.was_quoted && !is_bracketed) || self.eat(")") {
                return Ok(());
            }
            if !self.eat("|") {
                return Err(Unclear("an unusual case"));
            }
        }
    }

    fn finish(&mut self, command: Command) {
        if command != (Command { is_certain: command.is_certain, ..Command::default() }) {
            self.commands.push(command);
        }
    }

    fn add_word(&mut self, command: &mut Command, letters: Letters) -> Result<(), Unclear> {
        if letters.bare.starts_with('{') && letters.bare.ends_with('}') && self.rest.starts_with(['<', '>']) {
            return Err(Unclear("a redirection that sets a variable"));
        }
        if command.words.is_empty() && command.assignments.is_empty() && !letters.was_quoted {
            match letters.word.text.as_str() {
                keyword @ ("if" | "then" | "elif" | "else" | "fi" | "do" | "done" | "esac" | "!" | "{" | "}"
                | "time") => {
                    self.is_flat = false;
                    self.skip_blanks();
                    while keyword == "time" && (self.eat("-p ") || self.eat("-- ")) {}
                    return Ok(());
                }
                keyword @ ("while" | "until") => {
                    self.construct(keyword);
                    return Ok(());
                }
                keyword @ ("case" | "function") => {
                    self.construct(keyword);
                    self.skip_blanks();
                    self.word()?;
                    self.skip_lines()?;
                    return match keyword {
                        "case" if self.eat("in") => self.case_patterns(),
                        "function" if self.eat("()") || self.rest.starts_with('{') => Ok(()),
                        _ => Err(Unclear("an unusual case or function")),
                    };
                }
                "coproc" | "select" => return Err(Unclear("a shell construct that termigo does not follow")),
                _ => {}
            }
        }
        // `for name do` needs no semicolon.
        if letters.word.text == "do" && matches!(command.words.as_slice(), [keyword, _] if keyword.text == "for") {
            self.finish(mem::take(command));
            return Ok(());
        }
        let name = letters
            .word
            .text
            .split_once('=')
            .map(|(name, _)| name)
            .filter(|name| letters.bare.starts_with(&format!("{name}=")));
        let is_assignment = command.words.is_empty() && name.is_some_and(|name| is_name(name.trim_end_matches('+')));
        if is_assignment { &mut command.assignments } else { &mut command.words }.push(letters.finish());
        Ok(())
    }

    /// Reads a subshell or substitution whose opening bracket has been taken.
    fn nested(&mut self) -> Result<(), Unclear> {
        self.is_flat = false;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Unclear("too many levels of nesting"));
        }
        let outer = mem::take(&mut self.here_documents);
        self.list()?;
        if !mem::replace(&mut self.here_documents, outer).is_empty() || !self.eat(")") {
            return Err(Unclear("an unmatched bracket"));
        }
        self.depth -= 1;
        Ok(())
    }

    /// Reads other text as part of this line.
    fn within(&mut self, text: &str, read: impl FnOnce(&mut Splitter) -> Result<(), Unclear>) -> Result<(), Unclear> {
        if self.depth >= MAX_DEPTH {
            return Err(Unclear("too many levels of nesting"));
        }
        let mut inner = Splitter::new(text, self.home, self.depth + 1);
        read(&mut inner)?;
        self.is_flat &= inner.commands.is_empty();
        self.commands.append(&mut inner.commands);
        if inner.rest.is_empty() { Ok(()) } else { Err(Unclear("an unmatched bracket")) }
    }

    fn redirection(&mut self, command: &mut Command) -> Result<bool, Unclear> {
        const OPERATORS: [&str; 12] = ["<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&", ">|", ">", "&>>", "&>"];
        let after_number = self.rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let has_number = after_number.len() < self.rest.len();
        let operator = OPERATORS
            .into_iter()
            .find(|operator| after_number.starts_with(operator) && !(has_number && operator.starts_with('&')));
        let is_substitution = after_number.starts_with("<(") || after_number.starts_with(">(");
        let Some(operator) = operator.filter(|_| !is_substitution) else { return Ok(false) };
        self.rest = &after_number[operator.len()..];
        self.skip_blanks();
        let letters = self.word()?;
        let expands = !letters.was_quoted;
        let target = letters.finish();
        let is_descriptor =
            target.text == "-" || (!target.text.is_empty() && target.text.bytes().all(|byte| byte.is_ascii_digit()));
        match operator {
            "<<" | "<<-" if target.is_dynamic => return Err(Unclear("an unusual here-document")),
            "<<" | "<<-" => {
                command.has_expanding_input |= expands;
                self.here_documents.push(HereDocument {
                    delimiter: target.text,
                    expands,
                    strips_tabs: operator == "<<-",
                });
            }
            "<<<" => command.has_expanding_input |= target.is_dynamic,
            "<&" | ">&" if is_descriptor => {}
            // bash expands this word a second time.
            ">&" if target.text.contains(['$', '`', '(']) => return Err(Unclear("an unusual redirection")),
            "<" | "<&" => command.reads.push(target),
            _ => command.writes.push(target),
        }
        Ok(true)
    }

    fn here_document_bodies(&mut self) -> Result<(), Unclear> {
        for document in mem::take(&mut self.here_documents) {
            let mut body = String::new();
            while !self.rest.is_empty() {
                let mut line = self.take_while(|letter| letter != '\n').to_owned();
                // A backslash joins lines before they are compared with the delimiter.
                while self.eat("\n") && document.expands && (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
                    line.pop();
                    line.push_str(self.take_while(|letter| letter != '\n'));
                }
                let line = if document.strips_tabs { line.trim_start_matches('\t') } else { &line };
                if line == document.delimiter {
                    break;
                }
                // Within a substitution bash also ends the document at such a line.
                if self.depth > 0 && line.starts_with(&document.delimiter) && line.contains(')') {
                    return Err(Unclear("an unusual here-document"));
                }
                body.extend([line, "\n"]);
            }
            if document.expands {
                self.within(&body, |inner| inner.expanding_text(&mut Letters::default(), None))?;
            }
        }
        Ok(())
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|letter: char| !letter.is_ascii_digit())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

/// Writes text so that the shell reads it back as one literal word.
pub fn quote(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || "-_./=:,+@%".contains(letter)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
