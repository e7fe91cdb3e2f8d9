//! A double of a GitHub Enterprise Server with one App: its API, and repositories to clone.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::dates::http_date;
use crate::http::{Request, Response, Server};
use crate::{RsaKey, rfc3339, unix_now};

/// The App's key.
pub static KEY: LazyLock<RsaKey> = LazyLock::new(|| RsaKey::generate("app"));

pub const CLIENT_ID: &str = "Iv23liDeployer";
pub const APP_ID: u64 = 4711;

/// Where the App is installed. An installation's id is its place here, from 1.
const OWNERS: [&str; 2] = ["acme", "globex"];
/// What each installation has. It may write `contents`, and read `issues`.
const REPOSITORIES: [&str; 2] = ["web", "docs"];

pub struct GitHubApp {
    pub server: Server,
    state: Arc<Mutex<State>>,
}

/// What the double has issued, and the ways in which a test can make it behave.
#[derive(Default)]
pub struct State {
    pub tokens: Vec<Token>,
    /// Its clock is this many seconds ahead.
    pub skew: i64,
    /// Its replies have no `Date`.
    pub hides_date: bool,
    /// It answers this many more requests with a token as a replica that has not heard of it.
    pub lagging_replies: u32,
    /// The answer to every request to the API.
    pub fault: Option<Response>,
    /// Has a bare repository at `OWNER/NAME.git`, on which `git update-server-info` has run.
    pub repositories: PathBuf,
}

#[derive(Clone)]
pub struct Token {
    pub text: String,
    pub owner: &'static str,
    /// The body of the request for it.
    pub narrowing: Value,
    pub is_revoked: bool,
}

impl GitHubApp {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        let server = Server::http(move |request| shared.lock().expect("a lock").answer(request));
        Self { server, state }
    }

    /// The API's URL.
    pub fn address(&self) -> String {
        format!("{}/api/v3", self.server.url())
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a lock")
    }
}

/// An error in GitHub's form.
pub fn error(status: u16, message: &str) -> Response {
    let body = json!({ "message": message, "documentation_url": "https://docs.github.com/rest" });
    Response::json(status, body)
}

impl State {
    fn answer(&mut self, request: &Request) -> Response {
        let response = match request.path().strip_prefix("/api/v3/") {
            Some(path) => self.api(request, path).unwrap_or_else(|refusal| refusal),
            None => self.git(request),
        };
        if self.hides_date {
            return response;
        }
        response.header("Date", &http_date(self.now()))
    }

    fn now(&self) -> i64 {
        unix_now() + self.skew
    }

    fn api(&mut self, request: &Request, path: &str) -> Result<Response, Response> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        if request.header("user-agent").is_none() {
            return Err(Response::text(403, "A User-Agent is required."));
        }
        // Octokit writes `bearer` and `token`.
        let authorization = request.header("authorization").and_then(|text| text.split_once(' '));
        let bearer = authorization.unwrap_or_default().1;
        let not_found = || error(404, "Not Found");
        let bad_credentials = || error(401, "Bad credentials");
        match (request.method.as_str(), &path.split('/').collect::<Vec<_>>()[..]) {
            ("GET", ["users", owner, "installation"]) => {
                self.verify(bearer)?;
                let index = OWNERS.iter().position(|own| own.eq_ignore_ascii_case(owner));
                let id = index.ok_or_else(not_found)? + 1;
                Ok(Response::json(200, json!({ "id": id, "app_slug": "deployer" })))
            }
            ("POST", ["app", "installations", id, "access_tokens"]) => {
                self.verify(bearer)?;
                let owner = id.parse().ok().and_then(|id: usize| OWNERS.get(id.checked_sub(1)?));
                self.issue(owner.ok_or_else(not_found)?, request.json())
            }
            ("GET", ["installation", "repositories"]) => {
                self.token(bearer).ok_or_else(bad_credentials)?;
                Ok(Response::json(200, json!({ "total_count": 2, "repositories": [] })))
            }
            ("DELETE", ["installation", "token"]) => {
                self.token(bearer).ok_or_else(bad_credentials)?.is_revoked = true;
                Ok(Response::empty(204))
            }
            _ => Err(not_found()),
        }
    }

    fn verify(&self, jwt: &str) -> Result<(), Response> {
        let refuse = |message| Err(error(401, message));
        let Some((_, claims)) = KEY.verify_signature(jwt) else {
            return refuse("A JSON web token could not be decoded");
        };
        let now = self.now();
        if claims["iss"] != CLIENT_ID && claims["iss"] != APP_ID {
            return refuse("'Issuer' claim ('iss') must be an Integer");
        }
        match (claims["iat"].as_i64(), claims["exp"].as_i64()) {
            (_, Some(exp)) if exp > now + 600 => {
                refuse("'Expiration time' claim ('exp') is too far in the future")
            }
            (Some(iat), Some(exp)) if iat <= now && now < exp => Ok(()),
            (_, Some(exp)) if now < exp => refuse(
                "'Issued at' claim ('iat') must be an Integer representing the time that the assertion was issued",
            ),
            _ => refuse(
                "'Expiration time' claim ('exp') must be a numeric value representing the future time at which the assertion expires",
            ),
        }
    }

    fn issue(&mut self, owner: &'static str, narrowing: Value) -> Result<Response, Response> {
        let mut names = narrowing["repositories"].as_array().into_iter().flatten();
        if !names.all(|name| REPOSITORIES.iter().any(|own| name == own)) {
            return Err(error(422, "There is at least one repository that does not exist"));
        }
        let mut permissions = narrowing["permissions"].as_object().into_iter().flatten();
        if !permissions.all(|(name, level)| {
            matches!(
                (name.as_str(), level.as_str()),
                ("contents", Some("read" | "write")) | ("issues", Some("read"))
            )
        }) {
            let message = "The permissions requested are not granted to this installation.";
            return Err(error(422, message));
        }
        let text = format!("ghs_{APP_ID}_{owner}-{}", self.tokens.len() + 1);
        let expires_at = rfc3339(self.now() + 3600);
        let body = json!({ "token": text, "expires_at": expires_at });
        self.tokens.push(Token { text, owner, narrowing, is_revoked: false });
        Ok(Response::json(201, body))
    }

    fn token(&mut self, text: &str) -> Option<&mut Token> {
        if self.lagging_replies > 0 {
            self.lagging_replies -= 1;
            return None;
        }
        self.tokens.iter_mut().find(|token| token.text == text && !token.is_revoked)
    }

    /// Serves the files of a repository, which is git's "dumb" protocol.
    fn git(&mut self, request: &Request) -> Response {
        let Some((repository, _)) = request.path()[1..].split_once(".git/") else {
            return Response::text(404, "<html>Not Found</html>");
        };
        let Some(token) = git_password(request).and_then(|password| self.token(&password)) else {
            return Response::empty(401).header("WWW-Authenticate", "Basic realm=\"GitHub\"");
        };
        let (owner, name) = repository.split_once('/').unwrap_or_default();
        let names = token.narrowing["repositories"].as_array();
        let has_access = token.owner.eq_ignore_ascii_case(owner)
            && names.is_none_or(|names| names.iter().any(|own| own == name));
        let path = request.path()[1..].replacen(owner, &owner.to_lowercase(), 1);
        match fs::read(self.repositories.join(path)) {
            Ok(content) if has_access => Response::text(200, content),
            _ => Response::empty(404),
        }
    }
}

fn git_password(request: &Request) -> Option<String> {
    let pair = STANDARD.decode(request.header("authorization")?.strip_prefix("Basic ")?).ok()?;
    Some(String::from_utf8(pair).ok()?.strip_prefix("x-access-token:")?.to_owned())
}
