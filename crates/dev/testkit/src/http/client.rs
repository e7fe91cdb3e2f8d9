//! A JSON client, for setting servers up and for checking a credential against them.

use reqwest::blocking::RequestBuilder;
use reqwest::redirect::Policy;
use serde_json::Value;
use url::form_urlencoded;

use crate::PATIENCE;

#[derive(Clone)]
pub struct Client {
    base: String,
    inner: reqwest::blocking::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// A body that is not JSON is kept as a string.
    pub body: Value,
}

impl Client {
    /// Trusts only `ca_pem`, and ignores the proxies of whoever runs the tests.
    pub fn new(base: &str, ca_pem: &str) -> Self {
        Self {
            base: base.to_owned(),
            inner: Self::builder(ca_pem).build().expect("an HTTP client"),
        }
    }

    /// The same settings, for a test that needs more than JSON.
    pub fn builder(ca_pem: &str) -> reqwest::blocking::ClientBuilder {
        let _ = super::tls::provider().install_default();
        let roots = reqwest::Certificate::from_pem_bundle(ca_pem.as_bytes()).expect("PEM");
        let builder = reqwest::blocking::Client::builder().tls_certs_only(roots);
        builder.no_proxy().redirect(Policy::none()).timeout(PATIENCE)
    }

    /// Sends `body`, unless it is null.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &Value,
    ) -> reqwest::Result<Reply> {
        let method = method.parse().expect("an HTTP method");
        let mut request = self.inner.request(method, format!("{}{path}", self.base));
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        if !body.is_null() {
            request = request.header("Content-Type", "application/json").body(body.to_string());
        }
        let response = request.send()?;
        let (status, text) = (response.status().as_u16(), response.text()?);
        Ok(Reply { status, body: serde_json::from_str(&text).unwrap_or(Value::String(text)) })
    }

    /// Whether a GET gives 200.
    pub fn is_ok(&self, path: &str, headers: &[(&str, &str)]) -> bool {
        self.send("GET", path, headers, &Value::Null).is_ok_and(|reply| reply.status == 200)
    }
}

impl Reply {
    /// The body of a successful reply to `what`.
    #[track_caller]
    pub fn success(self, what: &str) -> Value {
        assert!(self.status < 300, "{what} gave {}: {}", self.status, self.body);
        self.body
    }
}

pub(crate) fn with_form(call: RequestBuilder, fields: &[(&str, &str)]) -> RequestBuilder {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    call.header("content-type", "application/x-www-form-urlencoded").body(body)
}
