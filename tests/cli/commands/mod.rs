//! The command line that all programs share.

mod basics;
mod completions;
mod help;
mod logout;
mod messages;
