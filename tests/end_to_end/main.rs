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
mod hooks;
mod installer;
mod local_model;
mod login;
mod manual;
mod mcp;
mod memory;
mod mishaps;
mod models;
mod network;
mod outages;
mod pdf;
mod plugins;
mod policy;
mod prefix;
mod protocols;
mod real_model;
mod real_servers;
mod recordings;
mod routing;
mod sandbox;
mod search;
mod session_list;
mod sessions;
mod skills;
mod smoke;
mod sql;
mod sub_agents;
mod templates;
mod termux;
mod traces;
mod tui;
mod turns;
mod undo;
mod update;
mod web;
