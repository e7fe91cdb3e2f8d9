//! What a browser sends to the callback, and the page that it gets back.

use freshcred_core::{Secret, text};
use hyper::{Response, StatusCode};
use url::form_urlencoded;

/// The provider's answer to an authorization request.
pub struct Answer {
    /// The code, or why there is none.
    pub code: Result<Secret, String>,
    /// The issuer that sent the answer (RFC 9207).
    pub issuer: Option<String>,
}

/// Reads a request's path and query. `None` unless it is the answer with this `path` and `state`.
pub fn parse(target: &str, path: &str, state: &str) -> Option<Answer> {
    let query = target.strip_prefix(path)?.strip_prefix('?')?;
    let find = |name: &str| {
        let found = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name);
        found.map(|(_, value)| value.into_owned()).filter(|value| !value.is_empty())
    };
    if find("state")? != state {
        return None;
    }
    let code = match (find("error"), find("error_description")) {
        (Some(error), Some(description)) => Err(format!("{error}: {description}")),
        (Some(error), None) => Err(error),
        (None, _) => Ok(find("code")?.into()),
    };
    Some(Answer { code, issuer: find("iss") })
}

/// A reply that shows `message` as text.
pub(crate) fn page(status: StatusCode, message: &str) -> Response<String> {
    Response::builder()
        .status(status)
        .header("content-type", "text/html; charset=utf-8")
        .header("content-security-policy", "default-src 'none'; style-src 'unsafe-inline'")
        .header("cache-control", "no-store")
        .header("referrer-policy", "no-referrer")
        .body(html(message))
        .expect("the headers are valid")
}

/// The body of a page that shows `message` as text.
pub fn html(message: &str) -> String {
    let message =
        text::printable(message).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!(
        "<!doctype html><title>freshcred</title>\
         <body style=\"font: 1.2em system-ui; margin: 4em\"><p>{message}</p></body>"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get(target: &str) -> Option<Answer> {
        parse(target, "/cb", "s")
    }

    #[test]
    fn only_the_awaited_request_is_an_answer() {
        assert_eq!(get("/cb?code=a%2Fb&state=s").unwrap().code.unwrap().expose(), "a/b");
        assert_eq!(get("/cb?code=a&error=no&state=s").unwrap().code.unwrap_err(), "no");
        for stray in ["/cb", "/cb?state=s", "/cb?code=a&state=t", "/cb2?code=a&state=s", ""] {
            assert!(get(stray).is_none(), "{stray}");
        }
    }
}
