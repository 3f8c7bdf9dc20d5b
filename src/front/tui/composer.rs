//! The prompt: an editor with history, completion and, if wanted, vi's modes.

use std::collections::BTreeMap;

use super::{
    editor::{Editor, Vi, ViOutcome},
    history::History,
    keyboard::Key,
    line::Line,
    picker::{List, Picked, Picker},
    screen::{Live, Size},
    theme::Role,
};
use crate::protocol::{Choice, Completions, Keymap, clip, mention_starts};

const MAX_EDITOR_ROWS: usize = 8;
const MAX_MENU_ROWS: usize = 6;

/// How much of the text before the cursor is looked at for something to complete.
const MAX_COMPLETED_BYTES: usize = 400;
/// How much of each earlier entry a search looks at.
const MAX_SEARCHED_BYTES: usize = 1000;

pub enum Action {
    None,
    Submit(String),
    OpenEditor,
}

pub struct Composer {
    pub editor: Editor,
    vi: Option<Vi>,
    history: History,
    /// How many entries back in the history the editor is.
    back: usize,
    /// By that count, the draft and the recalled entries that were changed.
    set_aside: BTreeMap<usize, Editor>,
    search: Option<Picker>,
    /// The text that completions were last asked for.
    asked: Option<String>,
    menu: Option<Menu>,
    /// Tab came before the completions did.
    wants_first: bool,
    last_key: Option<Key>,
}

struct Menu {
    /// What it completes, and the byte in that where the word starts.
    text: String,
    start: usize,
    list: List,
}

impl Composer {
    pub fn new(history: History) -> Self {
        let (editor, vi, set_aside, search, asked, menu, last_key) = Default::default();
        Self { editor, vi, history, back: 0, set_aside, search, asked, menu, wants_first: false, last_key }
    }

    pub fn set_keymap(&mut self, keymap: Keymap) {
        self.vi = (keymap == Keymap::Vi).then(|| self.vi.take().unwrap_or_default());
    }

    /// Whether Esc has something to close here, before it may stop a turn.
    pub fn wants_escape(&self) -> bool {
        let is_in_vi =
            self.vi.as_ref().is_some_and(|vi| vi.is_mid_command() || (!vi.is_normal && !self.editor.is_empty()));
        self.is_searching() || self.menu.is_some() || is_in_vi
    }

    pub fn is_searching(&self) -> bool {
        self.search.is_some()
    }

    /// Empties the prompt. Its text goes into the history, as does what was set aside.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.set_aside).into_values().for_each(|draft| self.history.add(&draft.content()));
        self.back = 0;
        let text = self.editor.take();
        self.history.add(&text);
        self.vi.iter_mut().for_each(Vi::start_inserting);
        (self.menu, self.asked) = (None, None);
        text
    }

    /// Puts text before what is being typed.
    pub fn restore(&mut self, text: &str) {
        self.editor.replace(0..0, &format!("{text}{}", if self.editor.is_empty() { "" } else { "\n" }));
        self.skip_completion();
    }

    pub fn press(&mut self, key: Key, columns: usize) -> Action {
        if let Some(search) = &mut self.search {
            match search.press(&key) {
                Picked::NotYet => return Action::None,
                Picked::Nothing => {}
                Picked::Choice(choice) => self.recall_entry(choice.value.parse().unwrap_or(0)),
            }
            self.search = None;
            return Action::None;
        }
        let last_key = self.last_key.replace(key.clone());
        if let Some(action) = self.press_in_menu(&key) {
            return action;
        }
        let key = match self.vi.as_mut().map(|vi| vi.press(&mut self.editor, key.clone())) {
            Some(ViOutcome::Done) => return Action::None,
            Some(ViOutcome::Key(key)) => key,
            None => key,
        };
        match key {
            Key::Enter if self.editor.before_cursor().ends_with('\\') => {
                [Key::Backspace, Key::Newline].iter().for_each(|key| self.editor.press(key));
            }
            Key::Enter => return self.submit(),
            Key::Ctrl('g') => return Action::OpenEditor,
            Key::Ctrl('e') if last_key == Some(Key::Ctrl('x')) => return Action::OpenEditor,
            Key::Ctrl('r') => self.start_search(),
            Key::Tab => (self.asked, self.wants_first) = (None, self.completable().is_some()),
            Key::Up | Key::Ctrl('p') => self.go(-1, columns),
            Key::Down | Key::Ctrl('n') => self.go(1, columns),
            key => self.editor.press(&key),
        }
        self.vi.iter().for_each(|vi| vi.settle(&mut self.editor));
        Action::None
    }

    fn submit(&mut self) -> Action {
        Some(self.take()).filter(|text| !text.trim().is_empty()).map_or(Action::None, Action::Submit)
    }

    /// `None` for a key that is not the menu's.
    fn press_in_menu(&mut self, key: &Key) -> Option<Action> {
        self.wants_first = false;
        let is_current = self.menu.as_ref().map(|menu| menu.text.as_str()) == self.completable();
        let menu = self.menu.as_mut()?;
        let typed = &menu.text[menu.start..];
        let is_path = typed.starts_with('@');
        // A command's argument may be free text, so there Enter takes only what the user has moved to.
        let is_meant = menu.list.is_moved || ((is_path || menu.start == 0) && menu.list.selected()?.value != typed);
        match key {
            Key::Esc => self.menu = None,
            Key::Tab if is_current => self.accept(),
            Key::Enter if is_current && is_meant => {
                self.accept();
                return Some(if is_path { Action::None } else { self.submit() });
            }
            _ if menu.list.press(key) => {}
            _ => return None,
        }
        Some(Action::None)
    }

    fn accept(&mut self) {
        let Some(Menu { text, start, list }) = self.menu.take() else { return };
        let Some(Choice { value, .. }) = list.selected() else { return };
        let end = self.editor.before_cursor().len();
        let is_open = value.ends_with('/') || self.editor.after_cursor().starts_with(' ');
        self.editor.replace(end - (text.len() - start)..end, &format!("{value}{}", if is_open { "" } else { " " }));
    }

    /// The end of the text before the cursor, if that is in a command or an `@path`.
    fn completable(&self) -> Option<&str> {
        let before = self.editor.before_cursor();
        let text = &before[before.ceil_char_boundary(before.len().saturating_sub(MAX_COMPLETED_BYTES))..];
        let is_command = before.starts_with('/') && text.len() == before.len();
        let mention = mention_starts(text).next_back();
        let is_at_word_end = self.editor.after_cursor().chars().next().is_none_or(char::is_whitespace);
        let is_typing = self.vi.as_ref().is_none_or(|vi| !vi.is_normal) && self.search.is_none();
        text.get(if is_command { 0 } else { mention? }..).filter(|_| is_at_word_end && is_typing)
    }

    /// The text to ask completions for, if that has changed.
    pub fn wanted_completion(&mut self) -> Option<String> {
        let text = self.completable().map(str::to_owned);
        if text.is_none() {
            self.menu = None;
        }
        if text == self.asked {
            return None;
        }
        self.asked.clone_from(&text);
        text
    }

    /// A menu over recalled text would take the next Up.
    fn skip_completion(&mut self) {
        (self.asked, self.menu) = (self.completable().map(str::to_owned), None);
    }

    pub fn offer(&mut self, Completions { text, start, choices }: Completions) {
        if self.completable() == Some(&text) && text.is_char_boundary(start) {
            self.menu = (!choices.is_empty()).then(|| Menu { text, start, list: List::new(choices) });
            if std::mem::take(&mut self.wants_first) {
                self.accept();
            }
        }
    }

    /// To the next row, or past the last one to the next entry of the history.
    fn go(&mut self, rows_down: isize, columns: usize) {
        if self.editor.move_by_row(rows_down, &self.prompt(), columns) {
            return;
        }
        self.back.checked_add_signed(-rows_down).into_iter().for_each(|back| self.recall_entry(back));
    }

    fn recall_entry(&mut self, back: usize) {
        let entries = self.history.entries();
        let Some(index) = entries.len().checked_sub(back) else { return };
        let left = std::mem::take(&mut self.editor);
        if entries.get(entries.len() - self.back) != Some(&left.content()) {
            self.set_aside.insert(self.back, left);
        }
        match self.set_aside.remove(&back) {
            Some(editor) => self.editor = editor,
            None => self.editor.set(entries.get(index).map_or("", String::as_str)),
        }
        (self.back, self.search) = (back, None);
        self.skip_completion();
    }

    fn start_search(&mut self) {
        let entries = (1..).zip(self.history.entries().iter().rev());
        let choice = |(back, entry): (usize, &String)| {
            Choice::new(back.to_string(), "").labelled(clip(entry.trim(), MAX_SEARCHED_BYTES))
        };
        self.search = Some(Picker::new("History".into(), entries.map(choice).collect(), false));
    }

    fn prompt(&self) -> Line {
        match &self.vi {
            Some(vi) if vi.is_normal => Line::of(": ", Role::Warning.bold()),
            _ => Line::of("> ", Role::Accent.bold()),
        }
    }

    pub fn view(&self, Size { columns, rows }: Size, placeholder: &str) -> Live {
        if let Some(search) = &self.search {
            return search.view(columns, rows.saturating_sub(3));
        }
        let mut live = self.editor.view(&self.prompt(), columns, (rows / 3).clamp(1, MAX_EDITOR_ROWS));
        if self.editor.is_empty() {
            live.rows[0].push(placeholder, Role::Dim);
        }
        let room = rows.saturating_sub(live.rows.len() + 3).clamp(1, MAX_MENU_ROWS);
        live.rows.extend(self.menu.iter().flat_map(|menu| menu.list.rows(columns, room)));
        live
    }
}
