//! What is published: the packages and the GitHub Action.

mod action;
mod installed;
mod packaging;
mod static_builds;
