//! The programs as their users meet them: whole processes, against real servers and consumers.
//!
//! All topics share this one test binary, so they are linked once and share one lab.
//! Requests are counted at the server, never inferred from the product's own output.
#![cfg(unix)]

mod cache;
mod checkout;
mod commands;
mod compatibility;
mod consumers;
mod engine;
mod input;
mod keepalive;
mod manual;
mod release;
mod runs;
mod setup;
mod soak;
mod sources;
mod support;
mod system;
mod teams;
