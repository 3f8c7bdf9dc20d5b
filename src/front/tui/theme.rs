//! What text is for, and how each theme shows that.

use anstyle::{Ansi256Color, AnsiColor, Effects};

use crate::protocol::Theme;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Plain,
    Dim,
    Accent,
    Code,
    Good,
    Bad,
    Warning,
    Keyword,
    Literal,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Style {
    pub role: Role,
    pub effects: Effects,
}

impl From<Role> for Style {
    fn from(role: Role) -> Self {
        Self { role, effects: Effects::new() }
    }
}

impl Role {
    pub fn bold(self) -> Style {
        Style::from(self).with(Effects::BOLD)
    }
}

impl Style {
    pub fn with(self, effects: Effects) -> Self {
        Self { effects: self.effects | effects, ..self }
    }

    pub fn resolve(self, theme: Theme) -> anstyle::Style {
        let plain = anstyle::Style::new();
        // Blue is unreadable on many dark screens and yellow on light ones, so the terminal's own theme has neither.
        let (own, dark, light) = match self.role {
            Role::Plain => return plain.effects(self.effects),
            Role::Dim if matches!(theme, Theme::Terminal | Theme::Mono) => return plain.effects(self.effects).dimmed(),
            Role::Code if theme == Theme::Mono => return plain.effects(self.effects).bold(),
            Role::Dim => (AnsiColor::BrightBlack, 246, 242),
            Role::Accent => (AnsiColor::Cyan, 75, 25),
            Role::Code => (AnsiColor::Cyan, 116, 30),
            Role::Good => (AnsiColor::Green, 114, 28),
            Role::Bad => (AnsiColor::Red, 203, 160),
            Role::Warning => (AnsiColor::Magenta, 221, 130),
            Role::Keyword => (AnsiColor::Magenta, 176, 90),
            Role::Literal => (AnsiColor::Green, 150, 64),
        };
        let colour = match theme {
            Theme::Terminal => Some(own.into()),
            Theme::Dark => Some(Ansi256Color(dark).into()),
            Theme::Light => Some(Ansi256Color(light).into()),
            Theme::Mono => None,
        };
        plain.fg_color(colour).effects(self.effects)
    }
}
