//! The terminal interface.

mod commands;
mod first_run;
mod lifetime;
mod questions;
mod rendering;
mod steering;
mod typing;

use crate::support::*;

/// The user's texts in the last request.
fn prompts(sandbox: &Sandbox) -> Vec<String> {
    let messages = sandbox.server.last().body["messages"].as_array().unwrap().clone();
    let own = messages.iter().filter(|message| message["role"] == "user");
    own.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
}

/// Types and sends a prompt, and returns it as the model got it.
#[track_caller]
fn sent(sandbox: &Sandbox, terminal: &Terminal, keys: &str) -> String {
    let reply = format!("reply {}.", sandbox.server.requests().len());
    sandbox.server.script([say(&reply)]);
    terminal.enter(keys);
    terminal.finished(&reply);
    prompts(sandbox).pop().unwrap()
}
