//! A double of a private package registry: fixed files over TLS, for one token only.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use ring::digest::{SHA256, digest};

use crate::Ca;
use crate::http::{Request, Response, Server, Tls};

pub const USER: &str = "ci";
pub const TOKEN: &str = "the-registrys-token";

/// How a registry wants [`TOKEN`] in the `Authorization` header.
#[derive(Clone, Copy)]
pub enum Scheme {
    /// As the password of [`USER`].
    Basic,
    Bearer,
    /// With nothing before it, as cargo sends it.
    Bare,
}

pub struct Registry {
    pub server: Server,
    pub ca_pem: String,
    authorization: String,
    files: Arc<Mutex<BTreeMap<String, File>>>,
}

struct File {
    media_type: &'static str,
    content: Vec<u8>,
}

impl Registry {
    pub fn start(scheme: Scheme) -> Self {
        let authorization = match scheme {
            Scheme::Basic => format!("Basic {}", STANDARD.encode(format!("{USER}:{TOKEN}"))),
            Scheme::Bearer => format!("Bearer {TOKEN}"),
            Scheme::Bare => TOKEN.to_owned(),
        };
        let (ca, files) = (Ca::generate(), Arc::<Mutex<BTreeMap<String, File>>>::default());
        let (wanted, published) = (authorization.clone(), Arc::clone(&files));
        let server = Server::https(Tls::new(&ca), move |request| {
            if request.header("authorization") != Some(&wanted) {
                return Response::empty(401).header("WWW-Authenticate", "Basic realm=\"registry\"");
            }
            match published.lock().expect("no panic under the lock").get(request.path()) {
                Some(file) => file.answer(request),
                None => Response::empty(404),
            }
        });
        Self { server, ca_pem: ca.pem(), authorization, files }
    }

    /// With its port.
    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.server.port())
    }

    pub fn publish(&self, path: &str, media_type: &'static str, content: impl Into<Vec<u8>>) {
        let file = File { media_type, content: content.into() };
        self.files.lock().expect("no panic under the lock").insert(path.to_owned(), file);
    }

    /// How many requests for `path` had the token.
    pub fn downloads(&self, path: &str) -> usize {
        let has_token = |one: &Request| one.header("authorization") == Some(&self.authorization);
        self.server.requests().iter().filter(|one| one.path() == path && has_token(one)).count()
    }

    /// How many requests had another `Authorization` header than the right one.
    pub fn wrong_tokens(&self) -> usize {
        let requests = self.server.requests();
        let sent = requests.iter().filter_map(|request| request.header("authorization"));
        sent.filter(|header| *header != self.authorization).count()
    }
}

impl File {
    fn answer(&self, request: &Request) -> Response {
        let Self { media_type, content } = self;
        if request.method == "HEAD" {
            // An OCI client learns a manifest's size and digest in this way.
            return Response::raw(format!(
                "HTTP/1.1 200 -\r\nConnection: close\r\nContent-Type: {media_type}\r\n\
                 Content-Length: {}\r\nDocker-Content-Digest: sha256:{}\r\n\r\n",
                content.len(),
                sha256(content),
            ));
        }
        Response::text(200, content.clone()).header("Content-Type", media_type)
    }
}

/// In hexadecimal, as registries state it.
pub fn sha256(content: &[u8]) -> String {
    digest(&SHA256, content).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
