//! What is published: the packages, the GitHub Action and the manual.

mod action;
mod ci_guides;
mod docs;
mod packaging;
