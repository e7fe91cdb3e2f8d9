//! What is published: the packages and the GitHub Action.

mod action;
mod packaging;
