//! The real executable against a scripted model on loopback.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::print_stderr)]

#[path = "../common/recordings.rs"]
mod shared_recordings;
mod support;

mod attachments;
mod commands;
mod compaction;
mod config;
mod conversation;
mod doctor;
mod files;
mod guards;
mod installer;
mod local_model;
mod manual;
mod mishaps;
mod models;
mod network;
mod outages;
mod policy;
mod protocols;
mod real_model;
mod recordings;
mod search;
mod session_list;
mod sessions;
mod smoke;
mod termux;
mod tui;
mod turns;
mod undo;
mod update;
