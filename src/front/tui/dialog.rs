//! One question on the screen. Its text goes into the scrollback, whole; only the way to answer it is live.

use super::{
    diff,
    editor::Editor,
    keyboard::Key,
    line::{Line, prose},
    measure::LongWord,
    picker::{Picked, Picker},
    screen::{Live, Size},
    theme::Role,
};
use crate::protocol::{Answer, Question, counted, words::pick};

const MAX_ANSWER_ROWS: usize = 4;

pub enum Dialog {
    Approval {
        has_rules: bool,
    },
    /// The comment that goes with a no.
    Comment {
        text: Editor,
        has_rules: bool,
    },
    Open {
        options: Vec<String>,
        text: Editor,
    },
    Pick(Picker),
    Line {
        title: String,
        text: Editor,
        is_secret: bool,
    },
}

/// An answer, and how to record it on the screen.
pub struct Answered {
    pub answer: Answer,
    pub echo: String,
}

impl Dialog {
    /// Also returns the lines that pose the question.
    pub fn open(question: Question, columns: usize) -> (Self, Vec<Line>) {
        let mark = Line::of("? ", Role::Warning.bold());
        match question {
            Question::Approval { tool, subject, reason, diff, rules } => {
                let title =
                    Line::of(&format!("Allow {tool}?"), Role::Plain.bold()).and(&format!(" It {reason}."), Role::Dim);
                let mut lines = title.wrap(columns, LongWord::Keep, &mark);
                // A mark on each of its own lines tells them from the rows that wrapping makes.
                let marks = [if tool == "bash" { "$ " } else { "· " }].into_iter().chain(std::iter::repeat("> "));
                for (line, mark) in subject.split_terminator('\n').zip(marks) {
                    lines.extend(Line::of(line, Role::Code).wrap(columns, LongWord::Split, &Line::of(mark, Role::Dim)));
                }
                lines.extend(diff.iter().flat_map(|diff| diff::whole(diff, columns)));
                if !rules.is_empty() {
                    let saved = Line::of("always saves ", Role::Dim).and(&rules.join(" "), Role::Plain);
                    lines.extend(saved.wrap(columns, LongWord::Split, &Line::default().padded(2)));
                }
                (Self::Approval { has_rules: !rules.is_empty() }, lines)
            }
            Question::Open { text, options } => {
                let mut lines = prose(&text, Role::Plain.bold(), &mark, columns);
                for (option, number) in options.iter().zip(1u32..) {
                    lines.extend(prose(
                        option,
                        Role::Plain,
                        &Line::of(&format!("  {number} "), Role::Accent.bold()),
                        columns,
                    ));
                }
                (Self::Open { options, text: Editor::default() }, lines)
            }
            Question::Pick { title, choices, takes_other } => {
                (Self::Pick(Picker::new(title, choices, takes_other)), Vec::new())
            }
            Question::Line { title, is_secret } => {
                (Self::Line { title, text: Editor::default(), is_secret }, Vec::new())
            }
        }
    }

    /// Whether a turn asked it, at a moment that the user did not choose.
    pub fn is_unbidden(&self) -> bool {
        !matches!(self, Self::Pick(_) | Self::Line { .. })
    }

    /// Whether Esc closes something here, or else stops the turn.
    pub fn wants_escape(&self) -> bool {
        !matches!(self, Self::Approval { .. } | Self::Open { .. })
    }

    /// Whether this key by itself would decide.
    pub fn is_shortcut(&self, key: &Key) -> bool {
        let (Key::Char(letter) | Key::Alt(letter @ 'a')) = key else { return false };
        match self {
            Self::Approval { has_rules } => "yYnNcC".contains(*letter) || (*has_rules && "aA".contains(*letter)),
            Self::Open { options, text } => {
                text.is_empty() && options.len() < 10 && pick(options, &letter.to_string()).is_some()
            }
            _ => false,
        }
    }

    /// What the user has typed here, unless that is a secret.
    pub fn draft(&self) -> Option<String> {
        match self {
            Self::Comment { text, .. } | Self::Open { text, .. } if !text.is_empty() => Some(text.content()),
            _ => None,
        }
    }

    pub fn press(&mut self, key: &Key, is_alone: bool) -> Option<Answered> {
        let answered = |answer, echo: &str| Some(Answered { answer, echo: echo.into() });
        let declined = || answered(Answer::No { comment: String::new() }, "");
        let is_shortcut = is_alone && self.is_shortcut(key);
        match (&mut *self, key) {
            (Self::Approval { has_rules }, Key::Char(letter) | Key::Alt(letter)) if is_shortcut => {
                match letter.to_ascii_lowercase() {
                    'y' => return answered(Answer::Once, ""),
                    'a' => return answered(Answer::Always, ""),
                    'n' => return declined(),
                    _ => *self = Self::Comment { text: Editor::default(), has_rules: *has_rules },
                }
            }
            (Self::Approval { .. }, _) => {}
            (Self::Comment { has_rules, .. }, Key::Esc) => *self = Self::Approval { has_rules: *has_rules },
            (Self::Comment { text, .. }, Key::Enter) => {
                let comment = text.take();
                return answered(Answer::No { comment: comment.clone() }, &comment);
            }
            (Self::Open { options, .. }, Key::Char(digit)) if is_shortcut => {
                return pick(options, &digit.to_string())
                    .and_then(|option| answered(Answer::Text(option.into()), option));
            }
            (Self::Open { options, text }, Key::Enter) => {
                let typed = Some(text.take()).filter(|typed| !typed.trim().is_empty())?;
                let chosen = pick(options, &typed).unwrap_or(&typed);
                return answered(Answer::Text(chosen.into()), chosen);
            }
            (Self::Pick(picker), _) => match picker.press(key) {
                Picked::NotYet => {}
                Picked::Nothing => return declined(),
                Picked::Choice(choice) => return answered(Answer::Text(choice.value), ""),
            },
            (Self::Line { .. }, Key::Esc | Key::Ctrl('c')) => return declined(),
            (Self::Line { text, .. }, Key::Enter) => {
                return answered(Answer::Text(Some(text.take()).filter(|line| !line.is_empty())?), "");
            }
            (Self::Comment { text, .. } | Self::Open { text, .. } | Self::Line { text, .. }, _) => text.press(key),
        }
        None
    }

    pub fn view(&self, Size { columns, rows }: Size) -> Live {
        let prompt = Line::of(if matches!(self, Self::Comment { .. }) { "no: " } else { "> " }, Role::Warning.bold());
        let field = |text: &Editor, placeholder: &str| {
            let mut live = text.view(&prompt, columns, MAX_ANSWER_ROWS);
            live.rows[0].push(if text.is_empty() { placeholder } else { "" }, Role::Dim);
            live
        };
        match self {
            Self::Approval { has_rules } => Live::with_cursor_at_end(choices(*has_rules, "a", columns)),
            Self::Comment { text, .. } => field(text, "what to do instead"),
            Self::Open { options, text } if options.is_empty() => field(text, "your answer"),
            Self::Open { text, .. } => field(text, "press a number, or type an answer"),
            Self::Pick(picker) => picker.view(columns, rows.saturating_sub(2)),
            Self::Line { title, text, is_secret } => {
                let typed = || format!("({})", counted(text.content().trim().chars().count(), "character"));
                let live = match is_secret {
                    true => Live::with_cursor_at_end(vec![
                        prompt.clone().and(&if text.is_empty() { String::new() } else { typed() }, Role::Dim),
                    ]),
                    false => field(text, ""),
                };
                live.under(Line::of(title, Role::Plain.bold()).wrap(columns, LongWord::Split, &Line::default()))
            }
        }
    }
}

/// On as many rows as it takes.
pub fn choices(has_rules: bool, always_key: &str, columns: usize) -> Vec<Line> {
    let all = [("y", " once"), (always_key, " always"), ("n", " no"), ("c", " comment")];
    let mut rows: Vec<Line> = Vec::new();
    for (key, meaning) in all.into_iter().filter(|(key, _)| has_rules || *key != always_key) {
        let choice = Line::of(key, Role::Warning.bold()).and(meaning, Role::Plain).and("  ", Role::Plain);
        let row = rows.pop_if(|last| last.width() + choice.width() < columns).unwrap_or_default();
        rows.push(row.then(&choice));
    }
    rows
}
