//! The config file and the commands.
