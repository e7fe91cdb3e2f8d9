//! A double of Rancher, with the quirks that its source code shows. No real one is compared with it.

mod routes;
mod token;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

pub use self::routes::not_found;
pub use self::token::Token;
use crate::http::{Request, Response, Server};

pub const USER: &str = "u-alice";
pub const USERNAME: &str = "alice";
pub const PASSWORD: &str = " correct horse ";

/// Ids and display names. Two share a name, and the list comes in pages of two.
const CLUSTERS: [(&str, &str); 4] =
    [("local", "local"), ("c-twin1", "twin"), ("c-twin2", "twin"), ("c-m-prod", "prod")];

/// Answers in Rancher's place, or returns `None` to let it answer.
pub type Fault = Box<dyn FnMut(&Request) -> Option<Response> + Send>;

pub struct Rancher {
    pub server: Server,
    /// The authorized endpoint of the cluster `prod`.
    pub endpoint: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// By name, which for the newer API starts with `ext/`.
    pub tokens: BTreeMap<String, Token>,
    /// Every token that a request has made, sessions included, as it was then.
    pub made: Vec<Token>,
    /// `auth-token-max-ttl-minutes`, in milliseconds.
    pub max_ttl: Option<i64>,
    /// Version 2.12, which has only the older login, and gives `ext/` tokens in parts.
    pub is_old: bool,
    /// Logins give `ext/` tokens, as is planned.
    pub has_ext_sessions: bool,
    /// Every authenticated request gets the usual 401, as when a lookup fails inside Rancher.
    pub is_faulty: bool,
    /// A deletion gets 200 and no body, as from a handler that writes nothing.
    pub deletes_with_200: bool,
    /// How many more requests the endpoint turns away before a good token has reached it.
    pub sync_lag: usize,
    pub fault: Option<Fault>,
}

impl Rancher {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let serve = |answer: fn(&mut State, &Request) -> Response| {
            let state = Arc::clone(&state);
            Server::http(move |request| {
                answer(&mut state.lock().expect("no panic under the lock"), request)
            })
        };
        Self { server: serve(routes::answer), endpoint: serve(routes::answer_at_endpoint), state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no panic under the lock")
    }

    /// Adds a token without a request, and returns its bearer string.
    pub fn add(&self, token: Token) -> String {
        let bearer = token.bearer();
        self.state().tokens.insert(token.name.clone(), token);
        bearer
    }

    pub fn accepts(&self, bearer: &str) -> bool {
        self.state().live(bearer).is_some()
    }

    pub fn delete(&self, bearer: &str) {
        self.state().tokens.remove(name(bearer)).expect("a known token");
    }

    pub fn disable(&self, bearer: &str) {
        self.state().tokens.get_mut(name(bearer)).expect("a known token").is_enabled = false;
    }

    pub fn names(&self) -> Vec<String> {
        self.state().tokens.keys().cloned().collect()
    }

    pub fn made(&self) -> Vec<Token> {
        self.state().made.clone()
    }
}

impl State {
    fn live(&self, bearer: &str) -> Option<&Token> {
        let token = self.tokens.get(name(bearer))?;
        (token.bearer() == bearer && token.is_enabled && !token.is_expired()).then_some(token)
    }

    fn make(&mut self, is_ext: bool, token: Token) -> Token {
        let name = format!("{}token-{:05}", if is_ext { "ext/" } else { "" }, self.made.len());
        let token = Token { name, ..token };
        self.tokens.insert(token.name.clone(), token.clone());
        self.made.push(token.clone());
        token
    }
}

fn name(bearer: &str) -> &str {
    bearer.split(':').next().unwrap_or_default()
}
