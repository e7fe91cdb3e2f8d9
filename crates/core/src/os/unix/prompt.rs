//! Reads a line from the terminal without showing it.

use std::fs::File;
use std::io::{self, ErrorKind, Read as _, Write as _};
use std::time::{Duration, Instant};

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex as Code, Termios};
use zeroize::Zeroizing;

use crate::Secret;

const LINE_LIMIT: usize = 4096;

/// Shows `prompt` and reads a line without echo. Returns `None` if the person cancels.
/// Ctrl-C is read as a key, since a signal would end the process with the echo still off.
pub fn read_hidden(prompt: &str, timeout: Duration) -> io::Result<Option<Secret>> {
    let (keyboard, mut screen) =
        super::terminal().ok_or_else(|| io::Error::other("there is no terminal"))?;
    let usual = termios::tcgetattr(&keyboard)?;
    let mut hidden = usual.clone();
    hidden.local_modes -= LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG;
    // A read gives up after a second, so that the deadline is seen.
    (hidden.special_codes[Code::VMIN], hidden.special_codes[Code::VTIME]) = (0, 10);
    // `Flush` discards what was typed before the prompt, since that has been echoed.
    termios::tcsetattr(&keyboard, OptionalActions::Flush, &hidden)?;
    let line = screen
        .write_all(prompt.as_bytes())
        .and_then(|()| read_line(&keyboard, &usual, Instant::now() + timeout));
    // Here it discards the rest of a paste, which the shell would otherwise run.
    termios::tcsetattr(&keyboard, OptionalActions::Flush, &usual)?;
    screen.write_all(b"\n")?;
    line
}

fn read_line(mut keyboard: &File, keys: &Termios, end: Instant) -> io::Result<Option<Secret>> {
    // Never grown, so that no unwiped copy is left behind.
    let mut line = Zeroizing::new(Vec::with_capacity(LINE_LIMIT));
    while Instant::now() < end {
        let mut byte = [0];
        match keyboard.read(&mut byte) {
            // A terminal that has hung up reads as empty too, but has no settings.
            Ok(0) => {
                termios::tcgetattr(keyboard)?;
                continue;
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            read => read?,
        };
        let is = |code| keys.special_codes[code] == byte[0];
        match byte[0] {
            b'\n' | b'\r' => {
                let text = str::from_utf8(&line).map_err(|_| io::Error::other("it is not UTF-8"));
                return Ok(Some(text?.into()));
            }
            _ if is(Code::VINTR) || is(Code::VQUIT) || is(Code::VEOF) => return Ok(None),
            _ if is(Code::VKILL) => line.clear(),
            // A whole character: its continuation bytes, and then its first.
            key if is(Code::VERASE) || key == b'\x08' => {
                while line.pop().is_some_and(|last| last & 0xC0 == 0x80) {}
            }
            _ if line.len() == LINE_LIMIT => {
                return Err(io::Error::other("it is longer than the limit of 4 KiB"));
            }
            key => line.push(key),
        }
    }
    Err(ErrorKind::TimedOut.into())
}
