//! What a browser sends to the callback, and the page that it gets back.

use freshcred_core::{Secret, text};
use url::form_urlencoded;

/// The provider's answer to an authorization request.
pub struct Answer {
    /// The code, or why there is none.
    pub code: Result<Secret, String>,
    /// The issuer that sent the answer (RFC 9207).
    pub issuer: Option<String>,
}

/// Reads a request's head. `None` unless it is the answer with this `path` and `state`.
pub fn parse(head: &[u8], path: &str, state: &str) -> Option<Answer> {
    let line = str::from_utf8(head.split(|byte| *byte == b'\r').next()?).ok()?;
    let (target, _version) = line.strip_prefix("GET ")?.split_once(" HTTP/")?;
    let query = target.strip_prefix(path)?.strip_prefix('?')?;
    let find = |name: &str| {
        let found = form_urlencoded::parse(query.as_bytes()).find(|(own, _)| own == name);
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

/// A whole HTTP response that shows `message` as text.
pub fn page(status: &str, message: &str) -> String {
    let message =
        text::printable(message).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let body = format!(
        "<!doctype html><title>freshcred</title>\
         <body style=\"font: 1.2em system-ui; margin: 4em\"><p>{message}</p></body>"
    );
    format!(
        "HTTP/1.1 {status}\r\n\
         Content-Type: text/html; charset=utf-8\r\n\
         Content-Length: {}\r\n\
         Content-Security-Policy: default-src 'none'; style-src 'unsafe-inline'\r\n\
         Cache-Control: no-store\r\n\
         Referrer-Policy: no-referrer\r\n\
         Connection: close\r\n\r\n{body}",
        body.len()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get(target: &str) -> Option<Answer> {
        parse(format!("GET {target} HTTP/1.1\r\nHost: x\r\n\r\n").as_bytes(), "/cb", "s")
    }

    #[test]
    fn only_the_awaited_request_is_an_answer() {
        assert_eq!(get("/cb?code=a%2Fb&state=s").unwrap().code.unwrap().expose(), "a/b");
        assert_eq!(get("/cb?code=a&error=no&state=s").unwrap().code.unwrap_err(), "no");
        for stray in ["/cb", "/cb?state=s", "/cb?code=a&state=t", "/cb2?code=a&state=s", ""] {
            assert!(get(stray).is_none(), "{stray}");
        }
        assert!(parse(b"POST /cb?code=a&state=s HTTP/1.1\r\n\r\n", "/cb", "s").is_none());
    }
}
