//! The manual: its examples run as they are written, and its links lead somewhere.
//!
//! `blocks.txt` names the test of each code block.

mod any_api;
mod ci_guides;
mod consumers;
mod coverage;
mod docs;
mod eks;
mod inline_commands;
#[cfg(target_os = "linux")]
mod lending;
mod links;
mod logins;
mod page;
mod rancher;
mod recipes;
mod reference;
mod servers;
mod shell;
mod starts;
mod tasks;
