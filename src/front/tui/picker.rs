//! A list to choose from, and the same under a line that filters it.

use super::{editor::Editor, keyboard::Key, line::Line, measure, screen::Live, theme::Role};
use crate::protocol::{Choice, best_matches, clip};

const MAX_LIST_ROWS: usize = 12;

#[derive(Default)]
pub struct List {
    pub choices: Vec<Choice>,
    selected: usize,
    /// The user has moved the selection.
    pub is_moved: bool,
}

impl List {
    pub fn new(choices: Vec<Choice>) -> Self {
        Self { choices, ..Self::default() }
    }

    pub fn selected(&self) -> Option<&Choice> {
        self.choices.get(self.selected)
    }

    /// False for a key that does not move in a list.
    pub fn press(&mut self, key: &Key) -> bool {
        let count = self.choices.len().max(1);
        self.selected = match key {
            Key::Down | Key::Ctrl('n') => (self.selected + 1) % count,
            Key::Up | Key::Ctrl('p') | Key::BackTab => (self.selected + count - 1) % count,
            Key::PageDown => (self.selected + MAX_LIST_ROWS).min(count - 1),
            Key::PageUp => self.selected.saturating_sub(MAX_LIST_ROWS),
            _ => return false,
        };
        self.is_moved = true;
        true
    }

    /// By pages, so that a step within one redraws two rows.
    pub fn rows(&self, columns: usize, max_rows: usize) -> Vec<Line> {
        let is_paged = self.choices.len() > max_rows && max_rows > 1;
        let page = (max_rows - usize::from(is_paged)).max(1);
        let first = self.selected / page * page;
        let shown = &self.choices[first..self.choices.len().min(first + page)];
        let widest =
            |text: fn(&Choice) -> &str| shown.iter().map(|choice| measure::width(text(choice))).max().unwrap_or(0);
        let room = columns.saturating_sub(3);
        let note_room = widest(|choice| &choice.note).min(room / 3);
        let label_room =
            widest(|choice| &choice.label).min(room - if note_room > 0 { (note_room + 2).min(room / 2) } else { 0 });
        let row = |(choice, index): (&Choice, usize)| {
            let (mark, style) =
                if index == self.selected { ("› ", Role::Accent.bold()) } else { ("  ", Role::Plain.into()) };
            let label = Line::of(&choice.label, style);
            let is_path =
                choice.label.contains('/') && choice.value.contains(&choice.label) && !choice.label.contains('\n');
            let label = if is_path { label.cut_start(label_room) } else { label.cut(label_room) };
            let label = if choice.note.is_empty() { label } else { label.padded(label_room + 2) };
            Line::of(mark, style).then(&label).and(&choice.note, Role::Dim).cut(columns - 1)
        };
        let place =
            is_paged.then(|| Line::of(&format!("  {} of {}", self.selected + 1, self.choices.len()), Role::Dim));
        shown.iter().zip(first..).map(row).chain(place).collect()
    }
}

pub struct Picker {
    title: String,
    all: Vec<Choice>,
    takes_other: bool,
    filter: Editor,
    list: List,
}

pub enum Picked {
    NotYet,
    Nothing,
    Choice(Choice),
}

impl Picker {
    pub fn new(title: String, all: Vec<Choice>, takes_other: bool) -> Self {
        Self { title, list: List::new(all.clone()), all, takes_other, filter: Editor::default() }
    }

    pub fn press(&mut self, key: &Key) -> Picked {
        match key {
            Key::Esc | Key::Ctrl('c' | 'g') => return Picked::Nothing,
            Key::Enter | Key::Tab => return self.list.selected().cloned().map_or(Picked::NotYet, Picked::Choice),
            Key::Ctrl('r') => drop(self.list.press(&Key::Down)),
            Key::Newline => {}
            _ if self.list.press(key) => {}
            _ => {
                let before = self.filter.content();
                self.filter.press(key);
                if self.filter.content() != before {
                    self.narrow();
                }
            }
        }
        Picked::NotYet
    }

    fn narrow(&mut self) {
        let typed = self.filter.content();
        let typed = clip(typed.trim(), 200);
        let mut found: Vec<_> =
            best_matches(typed, self.all.iter(), |choice| &choice.label, self.all.len()).into_iter().cloned().collect();
        let is_new = !typed.is_empty()
            && !typed.contains(char::is_whitespace)
            && found.iter().all(|choice| choice.value != typed);
        found.extend((self.takes_other && is_new).then(|| Choice::new(typed, "as typed")));
        self.list = List::new(found);
    }

    pub fn view(&self, columns: usize, max_rows: usize) -> Live {
        let mut live = self.filter.view(&Line::of("> ", Role::Accent), columns, 1);
        if self.filter.is_empty() {
            live.rows[0].push(
                if self.all.is_empty() && self.takes_other { "type its name" } else { "type to filter; Esc closes" },
                Role::Dim,
            );
        }
        live.rows.extend(self.list.rows(columns, max_rows.saturating_sub(2).clamp(1, MAX_LIST_ROWS)));
        if self.list.choices.is_empty() && !self.takes_other {
            live.rows.push(Line::of("  nothing matches", Role::Dim));
        }
        live.under(vec![Line::of(&self.title, Role::Plain.bold())])
    }
}
