//! Reads a line from the terminal.

use std::fs::File;
use std::io::{self, ErrorKind, Read as _, Write as _};

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex as Code, Termios};
use zeroize::Zeroizing;

use crate::os::keyboard::{Prompt, Typed};

const LINE_LIMIT: usize = 4096;

/// Shows the prompt and reads a line, for as long as `ensure_wanted` succeeds.
pub(in crate::os) fn read_typed(
    prompt: &Prompt,
    ensure_wanted: &dyn Fn() -> io::Result<()>,
) -> io::Result<Typed> {
    let (keyboard, mut screen) =
        super::terminal().ok_or_else(|| io::Error::other("there is no terminal"))?;
    let usual = termios::tcgetattr(&keyboard)?;
    let mut raw = usual.clone();
    raw.local_modes -= LocalModes::ICANON | LocalModes::ISIG | LocalModes::ECHOCTL;
    raw.local_modes.set(LocalModes::ECHO, !prompt.is_secret);
    // A read gives up after a fifth of a second, so that `ensure_wanted` is asked again.
    (raw.special_codes[Code::VMIN], raw.special_codes[Code::VTIME]) = (0, 2);
    // `Flush` discards what was typed before the prompt, since that has been echoed.
    termios::tcsetattr(&keyboard, OptionalActions::Flush, &raw)?;
    let line = screen
        .write_all(prompt.text.as_bytes())
        .and_then(|()| read_line(&keyboard, &usual, ensure_wanted));
    // Here it discards the rest of a paste, which the shell would otherwise run.
    termios::tcsetattr(&keyboard, OptionalActions::Flush, &usual)?;
    if prompt.is_secret || !matches!(line, Ok(Typed::Line(_))) {
        screen.write_all(b"\n")?;
    }
    line
}

fn read_line(
    mut keyboard: &File,
    keys: &Termios,
    ensure_wanted: &dyn Fn() -> io::Result<()>,
) -> io::Result<Typed> {
    // Never grown, so that no unwiped copy is left behind.
    let mut line = Zeroizing::new(Vec::with_capacity(LINE_LIMIT));
    loop {
        ensure_wanted()?;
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
                return Ok(Typed::Line(text?.into()));
            }
            _ if is(Code::VINTR) || is(Code::VQUIT) => return Ok(Typed::Interrupt),
            _ if is(Code::VEOF) => return Ok(Typed::Nothing),
            _ if is(Code::VKILL) => line.clear(),
            _ if is(Code::VWERASE) => {
                let word = line.trim_ascii_end().iter().rposition(u8::is_ascii_whitespace);
                line.truncate(word.map_or(0, |space| space + 1));
            }
            // What is typed next is meant for the shell, and must not be sent as a password.
            _ if is(Code::VSUSP) => return Ok(Typed::Nothing),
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
}
