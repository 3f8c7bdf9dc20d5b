//! Settings that are one word out of a fixed list, spelled alike in flags, config and commands.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

macro_rules! choice {
    ($(#[$attribute:meta])* $name:ident { $($(#[$variant_attribute:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "&str")]
        pub enum $name { $($(#[$variant_attribute])* $variant),+ }

        impl $name {
            pub const WORDS: &[&str] = &[$($word),+];

            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text.trim().to_ascii_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("{text:?} is not one of {}", Self::WORDS.join(", "))),
                }
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$name> for &str {
            fn from(choice: $name) -> Self {
                choice.word()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str(self.word())
            }
        }
    };
}

choice! {
    /// What the agent is there to do. Only `Build` may change anything.
    #[derive(Default)]
    Mode { #[default] Build = "build", Plan = "plan", Explore = "explore" }
}

choice! {
    /// How much runs without asking, from least to most.
    #[derive(Default)]
    Approval { Ask = "ask", #[default] Edits = "edits", All = "all", Yolo = "yolo" }
}

choice! {
    /// How hard a model reasons, from least to most.
    Effort {
        None = "none", Minimal = "minimal", Low = "low", Medium = "medium", High = "high", ExtraHigh = "xhigh",
        Max = "max",
    }
}

choice! {
    /// The wire format of a model server.
    Protocol { Chat = "chat", Responses = "responses", Messages = "messages", Gemini = "gemini" }
}

choice! {
    /// How a request gets to a model server.
    Upload { Plain = "plain", Gzip = "gzip", WebSocket = "websocket" }
}

choice! {
    /// Which tools a session offers up front; the others are found through `find_tools`.
    ToolList { Lean = "lean", Full = "full" }
}

choice! {
    /// The colours of the terminal interface.
    #[derive(Default)]
    Theme { #[default] Terminal = "terminal", Dark = "dark", Light = "light", Mono = "mono" }
}

choice! {
    /// The keys of the prompt editor.
    #[derive(Default)]
    Keymap { #[default] Emacs = "emacs", Vi = "vi" }
}

choice! {
    /// What the kernel lets the model's commands do.
    #[derive(Default)]
    Sandbox { #[default] Off = "off", Workspace = "workspace", NoNetwork = "no-network", ReadOnly = "read-only" }
}

impl Sandbox {
    pub fn is_offline(self) -> bool {
        self >= Self::NoNetwork
    }
}
