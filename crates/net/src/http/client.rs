//! Sends requests to one origin over HTTP/1.1, and keeps the connections for the next ones.

use std::io::{self, Read};
use std::sync::Mutex;
use std::time::Duration;

use freshcred_core::{Error, Result, mutex, os};
use http_body_util::BodyExt as _;
use hyper::body::{Buf as _, Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue, PROXY_AUTHORIZATION};
use hyper::http::response::Parts;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use url::{Position, Url};

use super::Call;
use super::dial::{self, Dialer};
use super::fault::Fault;

/// A firewall may have forgotten a connection that was unused for longer.
const MAX_IDLE: Duration = Duration::from_secs(90);

pub(super) struct Client {
    pub(super) dialer: Dialer,
    /// Each unused connection, with the time of its last use.
    idle: Mutex<Vec<(SendRequest<String>, Instant)>>,
    runtime: Handle,
    /// Dropping this ends the runtime's thread, and with it the connections.
    _stop: oneshot::Sender<()>,
}

/// The body of a reply. Its connection is used again if it is read to the end.
pub(super) struct Body<'c> {
    client: &'c Client,
    connection: Option<SendRequest<String>>,
    incoming: Incoming,
    unread: Bytes,
    deadline: Instant,
}

impl Client {
    /// Starts a thread that runs the connections, so that one that the server closes between
    /// two requests is noticed.
    pub(super) fn start(dialer: Dialer) -> Result<Self> {
        let start = || -> io::Result<Self> {
            let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
            let (stop, stopped) = oneshot::channel();
            let handle = runtime.handle().clone();
            os::start_thread(move || _ = runtime.block_on(stopped))?;
            Ok(Self { dialer, idle: Mutex::default(), runtime: handle, _stop: stop })
        };
        start().map_err(|error| {
            Error::config(format!("cannot set up HTTP: {error}"))
                .hint("check the limits on processes and open files")
        })
    }

    /// Puts a call into the form in which it is sent.
    pub(super) fn request(
        &self,
        call: &Call,
        url: &Url,
        mut headers: HeaderMap<HeaderValue>,
    ) -> Result<Request<String>> {
        let mut target = url[Position::BeforePath..Position::AfterQuery].to_owned();
        let host = &url[Position::BeforeHost..Position::AfterPort];
        if let Some(login) = dial::basic_login(url) {
            headers.entry(AUTHORIZATION).or_insert(login);
        }
        if let Some(proxy) = self.dialer.forwarding_proxy() {
            target = format!("http://{host}{target}");
            if let Some(login) = dial::basic_login(&proxy.url) {
                headers.entry(PROXY_AUTHORIZATION).or_insert(login);
            }
        }
        let body = call.body.as_ref().map_or("", |body| body.expose()).to_owned();
        let mut request =
            dial::request(call.method.clone(), &target, host, body).map_err(|error| {
                Error::config(format!("cannot make a request to {host}: {error}"))
                    .hint("check the URL")
            })?;
        request.headers_mut().extend(headers);
        Ok(request)
    }

    /// `timeout` covers everything from the connection to the end of the body.
    pub(super) fn send(
        &self,
        request: Request<String>,
        timeout: Duration,
    ) -> Result<(Parts, Body<'_>), Fault> {
        // The limit keeps the sum from overflowing.
        let deadline = Instant::now() + timeout.min(Duration::from_secs(u32::MAX.into()));
        let (response, connection) =
            self.wait(deadline, self.exchange(request)).ok_or(Fault::Timeout)??;
        let (head, incoming) = response.into_parts();
        let connection = Some(connection);
        Ok((head, Body { client: self, connection, incoming, unread: Bytes::new(), deadline }))
    }

    async fn exchange(
        &self,
        mut request: Request<String>,
    ) -> Result<(Response<Incoming>, SendRequest<String>), Fault> {
        while let Some(mut connection) = self.take_idle() {
            if connection.ready().await.is_err() {
                continue;
            }
            match connection.try_send_request(request).await {
                Ok(response) => return Ok((response, connection)),
                // The request comes back only if none of it was sent.
                Err(mut error) => match error.take_message() {
                    Some(unsent) => request = unsent,
                    None => return Err(Fault::Exchange(error.into_error().into())),
                },
            }
        }
        let stream = TokioIo::new(self.dialer.connect().await?);
        let (mut connection, driver) =
            http1::handshake(stream).await.map_err(|error| Fault::Connect(error.into()))?;
        let driver = tokio::spawn(driver);
        match connection.send_request(request).await {
            Ok(response) => Ok((response, connection)),
            // In TLS 1.3 a server refuses a client after the handshake. If that comes before the
            // request is written, only the driver has the reason.
            Err(error) if error.is_canceled() => match driver.await {
                Ok(Err(reason)) => Err(Fault::Exchange(reason.into())),
                _ => Err(Fault::Exchange(error.into())),
            },
            Err(error) => Err(Fault::Exchange(error.into())),
        }
    }

    fn take_idle(&self) -> Option<SendRequest<String>> {
        let mut idle = mutex::lock(&self.idle);
        idle.retain(|(_, last_used)| last_used.elapsed() < MAX_IDLE);
        idle.pop().map(|(connection, _)| connection)
    }

    /// `None` if the deadline comes first.
    fn wait<T>(&self, deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
        self.runtime.block_on(async { timeout_at(deadline, work).await.ok() })
    }
}

impl Read for Body<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let frame = self.client.wait(self.deadline, self.incoming.frame());
            let Some(frame) = frame.ok_or(io::ErrorKind::TimedOut)? else {
                let connection = self.connection.take().map(|one| (one, Instant::now()));
                mutex::lock(&self.client.idle).extend(connection);
                return Ok(0);
            };
            self.unread = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        }
        (&mut self.unread).reader().read(buffer)
    }
}
