//! Opens a link that is itself a secret. Every user can read a browser's arguments, so the browser
//! gets a loopback address, which leads to the link once.

use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use freshcred_core::{Environment, Error, Result, duration, mutex};
use hyper::body::Incoming;
use hyper::header::{CACHE_CONTROL, HeaderValue, LOCATION};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use url::Url;

use crate::callback::{LONGEST_HEAD, MOST_CONNECTIONS, random_token, wire};
use crate::{browser, server};

const TIME_TO_OPEN: Duration = Duration::from_secs(120);

/// Returns once the browser has been sent on.
pub fn open_privately(env: &dyn Environment, link: &Url) -> Result<()> {
    let cannot_listen =
        |error| Error::config(format!("cannot wait for the browser: {error}")).hint("use --print");
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(cannot_listen)?;
    let path = format!("/{}", random_token());
    let own = format!("http://{}{path}", port.local_addr().map_err(cannot_listen)?);
    let unused = Arc::new(Mutex::new(HeaderValue::from_str(link.as_str()).ok()));
    let (sent, arrival) = mpsc::channel();
    let serve = move |stream, _| {
        let (unused, sent, path) = (Arc::clone(&unused), sent.clone(), path.clone());
        async move {
            let is_taken = std::sync::OnceLock::new();
            let service = service_fn(|request: Request<Incoming>| {
                let mut page = wire::page(StatusCode::NOT_FOUND, "This address works only once.");
                if let Some(link) = mutex::lock(&unused).take_if(|_| request.uri().path() == path) {
                    page = wire::page(StatusCode::SEE_OTHER, "");
                    page.headers_mut().insert(LOCATION, link);
                    page.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
                    let _ = is_taken.set(());
                }
                async { Ok::<_, Infallible>(page) }
            });
            let mut settings = http1::Builder::new();
            settings.keep_alive(false).half_close(true).max_header_size(LONGEST_HEAD);
            let _ = settings.serve_connection(TokioIo::new(stream), service).await;
            is_taken.get().inspect(|()| _ = sent.send(()));
        }
    };
    let _server =
        server::serve_ports(vec![port], MOST_CONNECTIONS, serve).map_err(cannot_listen)?;
    browser::open(env, "opening", &own.parse().expect("it is a URL"));
    arrival.recv_timeout(TIME_TO_OPEN).map_err(|_| {
        Error::unavailable(format!("no browser came within {}", duration::format(TIME_TO_OPEN)))
            .hint("if yours is on another machine, use --print")
    })
}
