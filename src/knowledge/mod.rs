//! What the agent is told about a project and its user, from text files. It knows no model and no tool.

mod front_matter;
mod instructions;
pub mod library;
pub mod memory;
mod passages;
mod secrets;
mod survey;

pub use instructions::{Instructions, instructions};
pub use secrets::refuse_secrets;
pub use survey::Survey;
