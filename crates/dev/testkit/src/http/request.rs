//! A request, as a double received it.

use std::io::BufRead;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and query, as sent.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// The client's leaf certificate in DER, under [`Tls::mutual`](super::Tls::mutual).
    pub client_certificate: Option<Vec<u8>>,
    /// The name that the client sent as SNI.
    pub server_name: Option<String>,
}

impl Request {
    /// The method and path, to `match` on.
    pub fn route(&self) -> (&str, &str) {
        (&self.method, self.path())
    }

    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    pub fn bearer(&self) -> Option<&str> {
        self.header("authorization")?.strip_prefix("Bearer ")
    }

    pub fn query(&self, name: &str) -> Option<String> {
        form_value(self.target.split_once('?')?.1.as_bytes(), name)
    }

    /// A field of a URL-encoded body.
    pub fn form(&self, name: &str) -> Option<String> {
        form_value(&self.body, name)
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// The next request, or `None` once the client has gone or has stopped speaking HTTP.
    pub(super) fn read(stream: &mut impl BufRead) -> Option<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            stream.read_until(b'\n', &mut head).ok().filter(|&read| read > 0)?;
        }
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).ok()?;
        let headers = parsed.headers.iter().map(|header| {
            (header.name.to_owned(), String::from_utf8_lossy(header.value).into_owned())
        });
        let mut request = Self {
            method: parsed.method?.to_owned(),
            target: parsed.path?.to_owned(),
            headers: headers.collect(),
            body: Vec::new(),
            client_certificate: None,
            server_name: None,
        };
        assert!(request.header("transfer-encoding").is_none(), "chunked bodies are not supported");
        request.body = vec![0; request.header("content-length").unwrap_or("0").parse().ok()?];
        stream.read_exact(&mut request.body).ok()?;
        Some(request)
    }
}

fn form_value(encoded: &[u8], name: &str) -> Option<String> {
    url::form_urlencoded::parse(encoded).find(|(own, _)| own == name).map(|(_, value)| value.into())
}
