//! Env sets, as the config defines them.

pub(crate) mod confine;
mod envset;

pub(crate) use self::envset::{EnvSet, by_spelling};
