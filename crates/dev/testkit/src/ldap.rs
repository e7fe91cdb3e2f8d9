//! As much of an LDAP directory as Vault needs for a login: one user, whom every search finds.

use std::io::{Read, Write as _};
use std::net::TcpStream;

use crate::http::listener::Listener;

// Tags and result codes of RFC 4511.
const INTEGER: u8 = 0x02;
const STRING: u8 = 0x04;
const ENUMERATED: u8 = 0x0A;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const BIND: u8 = 0x60;
const BIND_DONE: u8 = 0x61;
const SEARCH: u8 = 0x63;
const SEARCH_ENTRY: u8 = 0x64;
const SEARCH_DONE: u8 = 0x65;
const INVALID_CREDENTIALS: u8 = 49;

/// It listens until it is dropped.
pub struct Directory {
    pub url: String,
    _listener: Listener,
}

impl Directory {
    /// Users are `uid=NAME` below this.
    pub const BASE: &str = "ou=people,dc=lab";

    pub fn start(user: &'static str, password: &'static str) -> Self {
        let (listener, port) =
            Listener::tcp(move |mut stream| while answer(&mut stream, user, password).is_some() {});
        Self { url: format!("ldap://127.0.0.1:{port}"), _listener: listener }
    }
}

/// Answers one message. `None` ends the connection.
fn answer(stream: &mut TcpStream, user: &str, password: &str) -> Option<()> {
    let name = format!("uid={user},{}", Directory::BASE);
    let mut message = &read(stream)?.1[..];
    let (id, (operation, body)) = (read(&mut message)?.1, read(&mut message)?);
    let string = |text: &str| element(STRING, &[text.into()]);
    let done =
        |tag, code| element(tag, &[element(ENUMERATED, &[vec![code]]), string(""), string("")]);
    let replies = match operation {
        BIND => {
            let mut body = &body[..];
            let (_version, who, secret) =
                (read(&mut body)?, read(&mut body)?.1, read(&mut body)?.1);
            let is_right = who == name.as_bytes() && secret == password.as_bytes();
            vec![done(BIND_DONE, if is_right { 0 } else { INVALID_CREDENTIALS })]
        }
        SEARCH => {
            let uid = element(SEQUENCE, &[string("uid"), element(SET, &[string(user)])]);
            let entry = element(SEARCH_ENTRY, &[string(&name), element(SEQUENCE, &[uid])]);
            vec![entry, done(SEARCH_DONE, 0)]
        }
        _ => return None,
    };
    let id = element(INTEGER, &[id]);
    let mut send = |reply| stream.write_all(&element(SEQUENCE, &[id.clone(), reply])).ok();
    replies.into_iter().try_for_each(&mut send)
}

/// One BER element's tag and content.
fn read(input: &mut impl Read) -> Option<(u8, Vec<u8>)> {
    let mut take = |count: usize| {
        let mut bytes = vec![0; count];
        input.read_exact(&mut bytes).ok().map(|()| bytes)
    };
    let head = take(2)?;
    let length = match usize::from(head[1]) {
        short @ ..0x80 => short,
        long => take(long - 0x80)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)),
    };
    Some((head[0], take(length)?))
}

fn element(tag: u8, parts: &[Vec<u8>]) -> Vec<u8> {
    let content = parts.concat();
    let length = u8::try_from(content.len()).ok().filter(|length| *length < 0x80);
    [vec![tag, length.expect("a short element")], content].concat()
}
