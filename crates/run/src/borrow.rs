//! The far side of a loan. It is a run too, whose values all come from the lender's offer.

use std::io::{self, BufRead as _, BufReader, ErrorKind, Read as _};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use freshcred_core::cache::SocketFile;
use freshcred_core::{Demand, Error, Fields, Result, SecretBytes, Value, os};
use freshcred_net::listener::Port;
use freshcred_net::proxy::{self, HTTPS_PORT, LoopbackPort, Onward, Target};

use crate::as_file::{self, Contents};
use crate::lend::{Offer, decode_files};
use crate::prepare::Plan;
use crate::shared::Run;
use crate::socket::{Borrowing, Socket};
use crate::wiring::{Follow, Wiring, cannot_listen};

/// Enough for the 64 MiB that a set's variables may have, and for as much in files.
const LONGEST_LINE: u64 = 512 << 20;

/// An offer, and the connection on which its files are kept current.
pub struct Borrowed {
    pub offer: Offer,
    /// The socket, if it is the far end of ssh's forwarding, which nobody else removes.
    pub forwarded: Option<SocketFile>,
    socket: Socket,
    name: Option<String>,
    lines: BufReader<os::Connection>,
}

/// The lender, as a borrower's command reaches it.
pub struct Lender {
    pub(crate) socket: PathBuf,
    /// The base URL of the port that leads to its listener.
    pub(crate) url: String,
    proxy_secret: String,
    pub is_confined: bool,
}

impl Lender {
    /// The URL with which `user` logs in to the lender's proxy.
    pub fn proxy_url(&self, user: &str) -> String {
        proxy::url(&self.url, user, &self.proxy_secret)
    }
}

impl Borrowed {
    /// Asks for the sets, or with a `name` for a credential under `on_approval`.
    pub fn ask(socket: Socket, name: Option<String>, timeout: Option<Duration>) -> Result<Self> {
        let request = Borrowing { name: name.clone(), timeout, port: None };
        let mut lines = BufReader::new(socket.send(&request.lines(), timeout)?);
        let mut read = || next_line(&mut lines, false).map_err(|error| socket.explain(&error));
        let mut offer: Offer = socket.parse::<Result<_>>(read()?.expose())??;
        offer.files = socket.parse(read()?.expose())?;
        Ok(Self { offer, forwarded: None, socket, name, lines })
    }

    /// `find` gives the function that follows the directions with a key.
    pub fn into_plan(self, find: fn(&str) -> Option<Follow>) -> Plan {
        let mut plan = Plan { unset: self.offer.unset.clone(), ..Plan::default() };
        let variables = self.offer.variables.iter();
        plan.variables
            .named
            .extend(variables.map(|(name, text)| (name.to_owned(), Value::Text(text.clone()))));
        plan.files.extend(decode_files(&self.offer.files));
        plan.refreshing.push((Vec::new(), Box::new(move |wiring| self.wire(wiring, find))));
        plan
    }

    fn wire(self, wiring: &mut Wiring, find: fn(&str) -> Option<Follow>) -> Result<()> {
        let Self { offer, forwarded, socket: Socket(socket), name, lines } = self;
        let run = Arc::clone(&wiring.run);
        run.registration.update(|note| note.socket = forwarded.clone());
        // These come first, so that the system does not give one of them to the next port.
        let servers = offer.servers.iter().filter(|_| offer.is_confined);
        let servers = servers.filter_map(|server| Target::parse(server, HTTPS_PORT));
        let mut on_loopback = Vec::new();
        for server in servers {
            match LoopbackPort::open(&server) {
                Some(Err(error)) => run.warn(format_args!(
                    "the sandbox cannot have the port of {server}, so only a client with an empty NO_PROXY reaches it: {error}"
                )),
                opened => on_loopback.extend(opened.and_then(Result::ok)),
            }
        }

        let port = Port::open().map_err(cannot_listen)?;
        let opening = Borrowing { name: name.clone(), timeout: None, port: Some(port.number()) };
        let Offer { proxy_secret, is_confined, directions, .. } = offer;
        let lender = Lender { socket: socket.clone(), url: port.url(), proxy_secret, is_confined };
        wiring.keep_open(port.pass_to(socket, opening.lines()))?;
        for port in on_loopback {
            let url = lender.proxy_url(proxy::USER);
            let way = run.engine.output(Demand::default(), |cx| Onward::through(cx, &url))?;
            wiring.keep_open(port.serve(way))?;
        }
        wiring.lender = Some(lender);
        for (key, directions) in &directions {
            let unknown =
                || Error::config(format!("the lender's `refreshing.{key}` is not known here"));
            find(key)
                .ok_or_else(|| unknown().hint("use one version of freshcred on both sides"))?(
                wiring, directions,
            )?;
        }
        os::start_thread(move || {
            update_files(&run, lines);
            forwarded.iter().for_each(SocketFile::remove);
            if !run.engine.host.is_cancelled() {
                let what = name
                    .map_or("the lender".to_owned(), |name| format!("the approval of `{name}`"));
                run.warn(format_args!(
                    "{what} has ended, so the command gets no more credentials from it"
                ));
            }
        })
        .map_err(|error| Error::other(error.to_string()))
    }
}

/// Returns when the loan has ended.
fn update_files(run: &Run, mut lines: BufReader<os::Connection>) {
    while let Ok(line) = next_line(&mut lines, true)
        && let Ok(files) = serde_json::from_slice::<Fields>(line.expose())
    {
        let contents = run.engine.output(Demand::default(), |cx| {
            let mut contents = Contents::new();
            for (name, value) in decode_files(&files) {
                contents.insert(name, cx.bytes(&value)?);
            }
            Ok(contents)
        });
        if let Err(error) = contents.and_then(|contents| as_file::write(run, &contents))
            && !run.engine.host.is_cancelled()
        {
            run.warn(format_args!("the command's files cannot be refreshed: {error:#}"));
        }
    }
}

/// The next line that is not empty, or nothing at the end. With `is_patient`, it also waits for a
/// lender that is suspended.
fn next_line(lines: &mut BufReader<os::Connection>, is_patient: bool) -> io::Result<SecretBytes> {
    let mut line = Vec::new();
    loop {
        match lines.take(LONGEST_LINE).read_until(b'\n', &mut line) {
            Ok(_) if line == b"\n" => line.clear(),
            Err(error) if is_patient && error.kind() == ErrorKind::WouldBlock => {}
            outcome => return outcome.map(|_| line.into()),
        }
    }
}
