//! What is published: the packages and the GitHub Action.

mod action;
#[cfg(target_os = "linux")]
mod installed;
#[cfg(target_os = "linux")]
mod packaging;
#[cfg(target_os = "linux")]
mod static_builds;
