//! `exec` and `sync`, which keep credentials and files current.

pub(crate) mod exec;
mod file_bytes;
mod file_safety;
mod file_sets;
pub(crate) mod file_support;
mod file_verifying;
mod file_watching;
mod terraform_runs;
