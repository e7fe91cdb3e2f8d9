//! The command line that all programs share.

mod basics;
#[cfg(unix)]
mod completions;
#[cfg(unix)]
mod help;
#[cfg(unix)]
mod logout;
mod main_jobs;
#[cfg(unix)]
mod messages;
