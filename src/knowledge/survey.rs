//! What a session must know of its workspace before the model does anything, in a form that can cross to another machine.

use serde::{Deserialize, Serialize};

use super::{
    Instructions,
    library::{Definition, Kind},
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    pub instructions: Vec<Instructions>,
    /// On files that were cut or left out.
    pub notices: Vec<String>,
    /// The names of the user's servers and command tools.
    pub added: Vec<String>,
    pub is_git: bool,
    pub system: String,
    pub has_checkpoints: bool,
    pub library: Vec<(Kind, Definition)>,
}
