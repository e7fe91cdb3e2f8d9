//! Everything that goes to stderr. Stdout belongs to the protocol.

use std::fmt::Display;
use std::io::Write as _;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, text};

static PROGRAM: OnceLock<&'static str> = OnceLock::new();
static VERBOSE: AtomicBool = AtomicBool::new(false);

/// Logs a step under `-v`. The arguments are not evaluated otherwise.
#[macro_export]
macro_rules! debug {
    ($($argument:tt)*) => {
        if $crate::log::is_verbose() {
            $crate::log::say(format_args!($($argument)*));
        }
    };
}

/// Sets the name that starts each message. Messages appear inside other programs' output.
pub fn set_program(name: &'static str) {
    let _ = PROGRAM.set(name);
}

/// The name of this program.
pub fn program() -> &'static str {
    PROGRAM.get().copied().unwrap_or("freshcred")
}

/// Turns [`debug!`] on or off.
pub fn set_verbose(verbose: bool) {
    VERBOSE.store(verbose, Ordering::Relaxed);
}

/// Whether [`debug!`] is on.
pub fn is_verbose() -> bool {
    VERBOSE.load(Ordering::Relaxed)
}

/// Writes one line, after this program's name.
pub fn say(message: impl Display) {
    write(&line(program(), message));
}

/// Writes one line as a warning.
pub fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}

/// Writes an error, and its hint on a second line.
pub fn error(error: &Error) {
    let hint = error.hint.as_ref().map(|hint| line("hint", hint)).unwrap_or_default();
    write(&(line(program(), error) + &hint));
}

fn line(label: &str, message: impl Display) -> String {
    format!("{label}: {}\n", text::printable(&message.to_string()))
}

/// One write, so that parallel processes do not interleave. A closed stderr is no reason to fail.
fn write(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}
