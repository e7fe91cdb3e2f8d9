//! The config file and the commands. Each binary is one function of [`programs`].

pub mod programs;

mod account;
mod alarm;
mod app;
mod commands;
mod crew;
mod dotfile;
mod encryption;
mod envset;
mod fileset;
mod helpers;
mod host;
mod last_error;
mod options;
mod outcome;
mod person;
mod wiring;
