//! Which of a host's values are secrets. Those are kept from the command and masked in replies. Any
//! other must not be, since that would change what the command reads.

use freshcred_core::Value;

/// A header whose name ends in one of these holds a secret, even as plain text in the config.
const SECRET_WORDS: &str = "apikey auth authorization cookie jwt key password secret token";

/// One whose name ends in one of these holds none, unless it is given a token or a password.
const PUBLIC_WORDS: &str = "account email namespace org organization project tenant user version";

/// What APIs want as the password when the user name is the key.
const DUMMY_PASSWORDS: [&str; 5] = ["", "X", "x", "api_token", "x-oauth-basic"];

/// `name` is in lower case.
pub(super) fn is_secret_header(name: &str, value: &Value) -> bool {
    let last_word = name.rsplit(['-', '_']).next();
    let is_among = |words: &str| words.split(' ').any(|word| Some(word) == last_word);
    let is_token = |part: &Value| matches!(part, Value::Credential { part, .. } if matches!(part.field(), None | Some("token" | "password")));
    let looks_public = is_among(PUBLIC_WORDS) && !value.parts().iter().any(is_token);
    is_among(SECRET_WORDS) || !(looks_public || value.parts().iter().all(is_public))
}

/// Whether a piece of a template is no secret.
pub(super) fn is_public(part: &Value) -> bool {
    match part {
        Value::Text(_) => true,
        Value::Credential { part, .. } => part.field() == Some("username"),
        _ => false,
    }
}

/// The one of a user name and a password that is the secret.
pub(super) fn secret_of((username, password): &(Value, Value)) -> &Value {
    match password {
        Value::Text(text) if DUMMY_PASSWORDS.contains(&text.expose()) => username,
        _ => password,
    }
}

/// The parts of a secret header's text that a server may quote by themselves.
pub(super) fn quotable<'t>(name: &str, text: &'t str) -> Vec<&'t str> {
    if name == "cookie" {
        return text.split(';').filter_map(|cookie| Some(cookie.split_once('=')?.1)).collect();
    }
    match text.split_once(' ') {
        Some((scheme, rest)) if scheme.bytes().all(|byte| byte.is_ascii_alphabetic()) => vec![rest],
        _ => vec![text],
    }
}
