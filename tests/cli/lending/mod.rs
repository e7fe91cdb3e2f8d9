//! `lend` and `borrow`, the sandbox that is made of them, and approvals.

mod approvals;
mod borrowers;
mod clients;
mod confirm;
mod escapes;
mod files;
mod network;
mod protocol;
pub(crate) mod ssh;
pub(crate) mod support;
mod terminal;
