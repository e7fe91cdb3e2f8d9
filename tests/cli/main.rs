//! The programs as their users meet them: whole processes, against real servers and consumers.
//!
//! All topics share this one test binary, so they are linked once and share one lab.
//! Requests are counted at the server, never inferred from the product's own output.
//!
//! A test that needs a shell, a terminal or signals is `#[cfg(unix)]`, or its module is.
#![cfg_attr(
    not(target_os = "linux"),
    allow(dead_code, unused_imports, reason = "the tests that use them are left out here")
)]

#[cfg(unix)]
mod cache;
mod checkout;
mod commands;
#[cfg(unix)]
mod compatibility;
mod consumers;
mod engine;
mod hosts;
mod input;
#[cfg(unix)]
mod keepalive;
#[cfg(target_os = "linux")]
mod lending;
#[cfg(unix)]
mod manual;
#[cfg(unix)]
mod release;
#[cfg(unix)]
mod runs;
#[cfg(unix)]
mod secrets;
mod setup;
#[cfg(unix)]
mod soak;
mod sources;
mod support;
#[cfg(unix)]
mod system;
#[cfg(unix)]
mod teams;
#[cfg(windows)]
mod windows;
