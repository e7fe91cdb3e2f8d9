//! Everything that goes to stderr. Stdout belongs to the protocol.

mod background;
mod waiting;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal as _, Write as _};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

pub use self::background::never_block;
pub use self::waiting::{Prompt, Wait, skip_wait_notice};
use crate::{Clock as _, Error, os, text};

static PROGRAM: OnceLock<&'static str> = OnceLock::new();
static VERBOSE: AtomicBool = AtomicBool::new(false);
static SHOWS_TIMES: AtomicBool = AtomicBool::new(false);
static IS_STDERR_HIDDEN: AtomicBool = AtomicBool::new(false);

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

/// Starts each later line with the time, for a process that runs as a service.
pub fn show_times() {
    SHOWS_TIMES.store(true, Ordering::Relaxed);
}

/// Copies each later line to the terminal, for a helper whose caller hides its stderr.
pub fn copy_to_terminal() {
    IS_STDERR_HIDDEN.store(true, Ordering::Relaxed);
}

/// Writes one line, after this program's name.
pub fn say(message: impl Display) {
    write(&line(program(), message));
}

/// As [`say`], but only for a person: a log or a pipe gets nothing.
pub fn say_on_terminal(message: impl Display) {
    if io::stderr().is_terminal() {
        say(message);
    } else if let Some(mut screen) = hidden_terminal() {
        let _ = screen.write_all(line(program(), message).as_bytes());
    }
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
    let line = format!("{label}: {}\n", text::printable(&message.to_string()));
    if SHOWS_TIMES.load(Ordering::Relaxed) {
        return format!("{} {line}", os::System.now().wall);
    }
    line
}

fn write(text: &str) {
    if !io::stderr().is_terminal()
        && let Some(mut screen) = hidden_terminal()
    {
        let _ = screen.write_all(text.as_bytes());
    }
    if !background::write(text) {
        write_stderr(text);
    }
}

/// One write, so that parallel processes do not interleave. A closed stderr is no reason to fail.
fn write_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// The terminal, after [`copy_to_terminal`].
fn hidden_terminal() -> Option<File> {
    if !IS_STDERR_HIDDEN.load(Ordering::Relaxed) {
        return None;
    }
    os::terminal().map(|(_, screen)| screen)
}
