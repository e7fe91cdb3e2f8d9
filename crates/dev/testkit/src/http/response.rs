//! What a double answers, well or badly.

use std::io::{self, Read, Write};
use std::thread;
use std::time::Duration;

use serde_json::Value;

#[derive(Clone, Debug)]
#[must_use]
pub struct Response {
    kind: Kind,
    headers: String,
    body: Vec<u8>,
    delay: Duration,
    drip: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Status(u16),
    Raw,
    Stall,
    /// These bytes, and then the body again and again.
    Endless(&'static str),
}

impl Response {
    pub fn empty(status: u16) -> Self {
        Self::text(status, "")
    }

    pub fn text(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self::new(Kind::Status(status), body.into())
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::text(status, body.to_string()).header("Content-Type", "application/json")
    }

    pub fn redirect(status: u16, location: &str) -> Self {
        Self::empty(status).header("Location", location)
    }

    /// Sends exactly these bytes, then hangs up.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(Kind::Raw, bytes.into())
    }

    /// Never answers, and keeps the connection open.
    pub fn stall() -> Self {
        Self::new(Kind::Stall, Vec::new())
    }

    pub fn endless(head: &'static str, part: &str) -> Self {
        Self::new(Kind::Endless(head), part.repeat(1000).into())
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// Waits before sending anything.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sends the body a byte at a time, which defeats a timeout that applies to each read.
    pub fn drip(self, pause: Duration) -> Self {
        Self { drip: Some(pause), ..self }
    }

    fn new(kind: Kind, body: Vec<u8>) -> Self {
        Self { kind, headers: String::new(), body, delay: Duration::ZERO, drip: None }
    }

    /// Returns whether the connection can carry another request.
    pub(super) fn send(&self, stream: &mut (impl Read + Write)) -> io::Result<bool> {
        let Self { kind, headers, body, delay, drip } = self;
        thread::sleep(*delay);
        match kind {
            Kind::Status(status) => {
                let length = body.len();
                let head =
                    format!("HTTP/1.1 {status} -\r\nContent-Length: {length}\r\n{headers}\r\n");
                stream.write_all(head.as_bytes())?;
            }
            Kind::Raw => {}
            Kind::Endless(head) => {
                stream.write_all(head.as_bytes())?;
                loop {
                    stream.write_all(body)?;
                }
            }
            Kind::Stall => drop(io::copy(stream, &mut io::sink())),
        }
        match drip {
            None => stream.write_all(body)?,
            Some(pause) => {
                for byte in body {
                    stream.flush()?;
                    thread::sleep(*pause);
                    stream.write_all(&[*byte])?;
                }
            }
        }
        stream.flush()?;
        Ok(matches!(kind, Kind::Status(_)))
    }
}
