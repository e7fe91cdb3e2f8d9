//! A CONNECT or SOCKS 5 proxy.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use super::listener::Listener;
use super::{Request, Server};

/// Tunnels to one double, whichever host is asked for. A test can therefore use a name that does
/// not resolve, which proves that the proxy was used, and nothing can leave the machine.
pub struct Proxy {
    listener: Listener,
    url: String,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Proxy {
    pub fn to(upstream: &Server) -> Self {
        Self::to_port(upstream.port())
    }

    /// For a server on loopback that is not a double.
    pub fn to_port(upstream: u16) -> Self {
        let log = Arc::new(Mutex::new(Vec::new()));
        let shared_log = Arc::clone(&log);
        let (listener, port) = Listener::tcp(move |client| {
            let mut reader = BufReader::new(&client);
            let Some(request) = Request::read(&mut reader) else { return };
            shared_log.lock().expect("no panic under the lock").push(request.clone());
            let _ = match request.method.as_str() {
                "CONNECT" => tunnel(reader, upstream, b"HTTP/1.1 200 -\r\n\r\n"),
                _ => (&client).write_all(b"HTTP/1.1 405 -\r\nContent-Length: 0\r\n\r\n"),
            };
        });
        Self { listener, url: format!("http://127.0.0.1:{port}"), log }
    }

    /// Speaks SOCKS 5. Each request is logged as a CONNECT, with any `user:password` in its
    /// `proxy-authorization` header.
    pub fn socks_to_port(upstream: u16) -> Self {
        let log = Arc::new(Mutex::new(Vec::new()));
        let shared_log = Arc::clone(&log);
        let (listener, port) = Listener::tcp(move |client| {
            let Ok(request) = read_socks(&client) else { return };
            shared_log.lock().expect("no panic under the lock").push(request);
            let _ = tunnel(BufReader::new(&client), upstream, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]);
        });
        Self { listener, url: format!("socks5://127.0.0.1:{port}"), log }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// What the proxy itself was sent. A CONNECT's target is `host:port`.
    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().expect("no panic under the lock").clone()
    }

    pub fn connections(&self) -> usize {
        self.listener.connections()
    }
}

/// The greeting and the request of RFC 1928, and between them the login of RFC 1929.
fn read_socks(mut client: &TcpStream) -> io::Result<Request> {
    const PASSWORD: u8 = 2;
    const NAME: u8 = 3;
    let mut reader = client;
    let mut take = |count: usize| -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        reader.read_exact(&mut bytes).map(|()| bytes)
    };
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    let mut headers = Vec::new();
    let methods = take(2)?[1];
    if take(methods.into())?.contains(&PASSWORD) {
        client.write_all(&[5, PASSWORD])?;
        let length = take(2)?[1];
        let user = text(take(length.into())?);
        let length = take(1)?[0];
        let login = format!("{user}:{}", text(take(length.into())?));
        headers.push(("proxy-authorization".to_owned(), login));
        client.write_all(&[1, 0])?;
    } else {
        client.write_all(&[5, 0])?;
    }
    assert_eq!(take(4)?[3], NAME, "only host names are supported");
    let length = take(1)?[0];
    let (host, port) = (text(take(length.into())?), take(2)?);
    Ok(Request {
        method: "CONNECT".to_owned(),
        target: format!("{host}:{}", u16::from_be_bytes([port[0], port[1]])),
        headers,
        body: Vec::new(),
        client_certificate: None,
        server_name: None,
    })
}

fn tunnel(mut from_client: BufReader<&TcpStream>, port: u16, granted: &[u8]) -> io::Result<()> {
    let mut client = *from_client.get_ref();
    let upstream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    client.write_all(granted)?;
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy(&mut from_client, &mut &upstream);
            upstream.shutdown(Shutdown::Both)
        });
        let _ = io::copy(&mut &upstream, &mut client);
        client.shutdown(Shutdown::Both)
    })
}
