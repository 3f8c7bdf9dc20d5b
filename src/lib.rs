//! termigo: a complete AI coding agent in one tiny binary.
//!
//! The modules are layers, listed here from the top. Each imports only from those below it; `docs/architecture.md`
//! has the map.

pub mod cli;

pub mod front;

pub mod host;

pub mod agent;

pub mod tools;

pub mod plugins;

pub mod hooks;
pub mod mcp;
pub mod panes;

pub mod checkpoint;
pub mod knowledge;
pub mod policy;
pub mod provider;
pub mod remote;
pub mod store;
pub mod system;
pub mod traces;
pub mod workspace;

pub mod auth;

pub mod jsonrpc;
pub mod net;
pub mod process;

pub mod config;

pub mod platform;

pub mod protocol;
