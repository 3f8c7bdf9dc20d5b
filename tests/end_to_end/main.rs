//! The real executable against a scripted model on loopback.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::print_stderr)]

#[path = "../common/recordings.rs"]
mod shared_recordings;
mod support;

mod attachments;
mod auto;
mod code_search;
mod commands;
mod compaction;
mod config;
mod conversation;
mod diagnostics;
mod doctor;
mod files;
mod guards;
mod installer;
mod local_model;
mod manual;
mod memory;
mod mishaps;
mod models;
mod network;
mod outages;
mod pdf;
mod policy;
mod prefix;
mod protocols;
mod real_model;
mod recordings;
mod routing;
mod search;
mod session_list;
mod sessions;
mod skills;
mod smoke;
mod sql;
mod sub_agents;
mod termux;
mod tui;
mod turns;
mod undo;
mod update;
mod web;
