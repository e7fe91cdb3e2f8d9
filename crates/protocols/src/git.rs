//! git's credential helpers: `key=value` lines both ways.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use freshcred_core::{Error, Result, Secret, Timestamp, text};

/// Stops git from asking other helpers, or a person.
pub const QUIT: &str = "quit=1\n";

/// What git says about the call. Keys that are not here are ignored.
#[derive(Default)]
pub struct GitRequest {
    pub protocol: String,
    /// With its port.
    pub host: String,
    /// The remote's path, which git sends only with `credential.useHttpPath`.
    path: String,
    pub username: Option<String>,
    /// The password or bearer token that the server has just accepted or rejected.
    pub secret: Option<Secret>,
    /// git 2.46 and later can take the whole value of the `Authorization` header.
    takes_header: bool,
    /// The server's `WWW-Authenticate` headers, in lower case.
    challenges: Vec<String>,
}

pub enum Credential {
    Basic {
        username: Secret,
        password: Secret,
    },
    /// The same, as a header. Helpers that know only passwords, such as `store`, cannot save that.
    BasicHeader {
        username: Secret,
        password: Secret,
    },
    Bearer(Secret),
}

impl GitRequest {
    /// git passes on a server's headers and a URL's path in whatever encoding they have, so bytes
    /// that are not UTF-8 are no error. In a host, a user name or a password they match nothing.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let text = text::decode(bytes.to_vec());
        Self::parse(&text.unwrap_or_else(|_| String::from_utf8_lossy(bytes).into_owned()))
    }

    pub fn parse(text: &str) -> Self {
        let mut request = Self::default();
        let mut is_basic_header = false;
        let lines = text.lines().take_while(|line| !line.is_empty());
        for (key, value) in lines.filter_map(|line| line.split_once('=')) {
            match key {
                "protocol" => request.protocol = value.to_owned(),
                "host" => request.host = value.to_owned(),
                "path" => request.path = value.to_owned(),
                "username" if !value.is_empty() => request.username = Some(value.to_owned()),
                "password" | "credential" if !value.is_empty() => {
                    request.secret = Some(value.into());
                }
                "capability[]" => request.takes_header |= value == "authtype",
                "authtype" => is_basic_header = value == "Basic",
                "wwwauth[]" => request.challenges.push(value.to_lowercase()),
                _ => {}
            }
        }
        if is_basic_header {
            request.secret = request.secret.and_then(|header| {
                let pair = String::from_utf8(STANDARD.decode(header.expose()).ok()?).ok()?;
                Some(pair.split_once(':')?.1.into())
            });
        }
        request
    }

    /// Whether both git and the server can use a [`Credential::BasicHeader`].
    pub fn takes_basic_header(&self) -> bool {
        let offers_basic = self.challenges.iter().any(|challenge| challenge.contains("basic"));
        self.takes_header && (offers_basic || self.challenges.is_empty())
    }

    /// The first part of the remote's path, as in `OWNER/REPOSITORY.git`.
    pub fn owner(&self) -> Option<&str> {
        self.path.split('/').find(|part| !part.is_empty())
    }

    pub fn reply(&self, credential: &Credential, expires_at: Option<Timestamp>) -> Result<Secret> {
        let mut reply = match credential {
            Credential::Basic { username, password } => {
                line("username", username)? + &line("password", password)?
            }
            Credential::BasicHeader { username, password } => {
                let pair = Secret::from(format!("{}:{}", username.expose(), password.expose()));
                header("Basic", &STANDARD.encode(pair.expose()).into())?
            }
            Credential::Bearer(token) if self.takes_header => header("Bearer", token)?,
            Credential::Bearer(_) => {
                return Err(Error::config("this git cannot send a bearer token")
                    .hint("use git 2.46 or later, or set `username` and `password`"));
            }
        };
        reply.extend(expires_at.map(|time| format!("password_expiry_utc={}\n", time.seconds())));
        Ok(reply.into())
    }
}

/// `ephemeral` tells the helpers that could save a header not to.
fn header(scheme: &str, value: &Secret) -> Result<String> {
    let value = line("credential", value)?;
    Ok(format!("capability[]=authtype\nauthtype={scheme}\nephemeral=1\n{value}"))
}

/// The format has no escapes, so a line break would start another key.
fn line(key: &str, value: &Secret) -> Result<String> {
    if value.expose().contains(['\n', '\r', '\0']) {
        return Err(Error::config(format!("the {key} has a line break or a NUL"))
            .hint("check that its source gives only that value, on one line"));
    }
    Ok(format!("{key}={}\n", value.expose()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn basic(password: &str) -> Credential {
        Credential::Basic { username: "ci".into(), password: password.into() }
    }

    #[test]
    fn a_request_ends_at_a_blank_line_and_may_hold_anything() {
        let request =
            GitRequest::parse("new[]=x\r\nhost=a.test:8443\r\npassword=a=b\n\nhost=b.test\n");
        assert_eq!(request.host, "a.test:8443");
        assert_eq!(request.secret.unwrap().expose(), "a=b");
    }

    #[test]
    fn a_password_cannot_add_a_key() {
        let reply = |password| GitRequest::default().reply(&basic(password), Some(Timestamp(9000)));
        assert_eq!(
            reply("p ").unwrap().expose(),
            "username=ci\npassword=p \npassword_expiry_utc=9\n"
        );
        assert!(reply("p\nhost=other.test").is_err());
    }

    #[test]
    fn a_bearer_token_needs_the_capability() {
        let reply =
            |request| GitRequest::parse(request).reply(&Credential::Bearer("t".into()), None);
        assert!(reply("capability[]=authtype\n").unwrap().expose().ends_with("\ncredential=t\n"));
        assert!(reply("capability[]=state\n").is_err());
    }
}
