//! Tables and seeded properties that have too many cases to start the executable for each.
#![allow(clippy::unwrap_used)]

#[path = "../common/recordings.rs"]
mod shared_recordings;

mod command_policy;
mod edits;
mod fuzz;
mod layers;
mod logs;
mod streams;
mod undo;
