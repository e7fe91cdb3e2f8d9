//! What the config can take from outside itself: variables, files, commands and other credentials.

pub mod dotenv;
pub(crate) mod home;
pub(crate) mod part;
pub(crate) mod pattern;
pub(crate) mod program;
pub(crate) mod value;
