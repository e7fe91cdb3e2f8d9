//! A link to a real Vault that can be cut, and that notes what Vault says of each secret.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Vault, text};
use crate::http::{Request, Response, Server};

/// A cut never loses a reply: a request either fails before Vault sees it, or is answered.
pub struct Link {
    server: Server,
    state: Arc<State>,
}

struct State {
    vault: Arc<Vault>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    is_down: bool,
    restored_at: Option<Instant>,
    /// The lease's ID for each leased `token` field.
    lease_ids: HashMap<String, String>,
    /// By token or by lease ID.
    lives: HashMap<String, Life>,
}

struct Life {
    /// It has surely expired by then.
    end: Instant,
    /// When Vault confirmed its revocation.
    revoked_at: Option<Instant>,
    /// The token that a lease dies with.
    parent: Option<String>,
}

impl Link {
    pub fn to(vault: &Arc<Vault>) -> Self {
        let state = Arc::new(State { vault: Arc::clone(vault), notes: Mutex::default() });
        let shared = Arc::clone(&state);
        Self { server: Server::http(move |request| shared.answer(request)), state }
    }

    pub fn url(&self) -> &str {
        self.server.url()
    }

    pub fn cut(&self) {
        self.state.notes().is_down = true;
    }

    pub fn restore(&self) {
        let mut notes = self.state.notes();
        (notes.is_down, notes.restored_at) = (false, Some(Instant::now()));
    }

    pub fn was_down_since(&self, time: Instant) -> bool {
        let notes = self.state.notes();
        notes.is_down || notes.restored_at.is_some_and(|restored| restored >= time)
    }

    /// Asks Vault whether a token, or a leased secret, is alive.
    pub fn is_alive(&self, secret: &str) -> bool {
        let vault = &self.state.vault;
        let Some(id) = self.state.notes().lease_ids.get(secret).cloned() else {
            return vault.accepts(secret);
        };
        let root = [("X-Vault-Token", vault.root_token.as_str())];
        vault.send("POST", "sys/leases/lookup", &root, json!({ "lease_id": id })).status == 200
    }

    /// The time by which a secret had surely expired or been revoked, going by Vault's replies.
    pub fn end_of(&self, secret: &str) -> Instant {
        let notes = self.state.notes();
        let ends = notes.lives_of(secret).flat_map(|life| [Some(life.end), life.revoked_at]);
        ends.flatten().min().unwrap_or_else(|| panic!("Vault never issued {secret:?}"))
    }

    /// Whether Vault has revoked a secret, or the token that it dies with.
    pub fn is_revoked(&self, secret: &str) -> bool {
        self.state.notes().lives_of(secret).any(|life| life.revoked_at.is_some())
    }

    /// Every token and leased secret that has come through.
    pub fn secrets(&self) -> Vec<String> {
        let notes = self.state.notes();
        let tokens = notes.lives.iter().filter(|(_, life)| life.parent.is_none());
        tokens.map(|(token, _)| token).chain(notes.lease_ids.keys()).cloned().collect()
    }
}

impl State {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().expect("no panic under the lock")
    }

    fn answer(&self, request: &Request) -> Response {
        if self.notes().is_down {
            return Response::raw("");
        }
        let path = request.path().trim_start_matches("/v1/");
        let token = request.header("x-vault-token").unwrap_or_default();
        let reply =
            self.vault.send(&request.method, path, &[("X-Vault-Token", token)], request.json());
        match reply.status {
            200 => self.notes().note_grant(token, &reply.body),
            204 => {
                let body = request.json();
                let lease = path.strip_prefix("sys/leases/revoke/").or(body["lease_id"].as_str());
                if let Some(life) = self.notes().lives.get_mut(lease.unwrap_or(token)) {
                    life.revoked_at.get_or_insert_with(Instant::now);
                }
                return Response::empty(204);
            }
            _ => {}
        }
        Response::json(reply.status, reply.body)
    }
}

impl Notes {
    /// Notes a login, a new lease, or a renewal of either.
    fn note_grant(&mut self, token: &str, reply: &Value) {
        let (id, ttl, parent) = if reply["auth"].is_object() {
            (text(&reply["auth"]["client_token"]), &reply["auth"]["lease_duration"], None)
        } else if reply["lease_id"] != "" {
            (text(&reply["lease_id"]), &reply["lease_duration"], Some(token.to_owned()))
        } else {
            return;
        };
        if let Some(secret) = reply["data"]["token"].as_str() {
            self.lease_ids.insert(secret.to_owned(), id.clone());
        }
        let end = Instant::now() + Duration::from_secs(ttl.as_u64().expect("a lease duration"));
        let life = self.lives.entry(id).or_insert(Life { end, revoked_at: None, parent });
        life.end = life.end.max(end);
    }

    /// A secret's own life, and for a lease that of its token.
    fn lives_of(&self, secret: &str) -> impl Iterator<Item = &Life> {
        let own = self.lives.get(self.lease_ids.get(secret).map_or(secret, String::as_str));
        own.into_iter().chain(own.and_then(|own| self.lives.get(own.parent.as_ref()?)))
    }
}
