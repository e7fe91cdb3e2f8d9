//! What is stored so that a credential can be revoked after its config is gone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, Fields, Result, Secret};

/// How to end one credential.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Revocation {
    /// Names the [`Revoker`](crate::Revoker) that reads it.
    pub kind: String,
    pub route: Route,
    /// What to end, and with which right.
    pub details: Details,
    /// The issuer forgets the credential, but others go on accepting it until it expires.
    pub lingers: bool,
}

/// How to reach an issuer: its address, and the connection's settings with every value filled in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub address: String,
    pub settings: Details,
}

/// Named values, of which the secret ones are kept out of every error.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Details {
    pub public: BTreeMap<String, String>,
    pub secrets: Fields,
}

impl Details {
    /// Adds a value that messages may show, unless it is `None`.
    #[must_use]
    pub fn with_public<'a>(mut self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        self.public.extend(value.into().map(|value| (name.to_owned(), value.to_owned())));
        self
    }

    /// Adds a secret, unless it is `None`.
    #[must_use]
    pub fn with_secret(mut self, name: &str, value: impl Into<Option<Secret>>) -> Self {
        if let Some(value) = value.into() {
            self.secrets.set(name, value);
        }
        self
    }

    /// A public value that must be there.
    pub fn public(&self, name: &str) -> Result<&str> {
        self.public.get(name).map(String::as_str).ok_or_else(|| missing(name))
    }

    /// A secret that must be there.
    pub fn secret(&self, name: &str) -> Result<&Secret> {
        self.secrets.get(name).ok_or_else(|| missing(name))
    }
}

fn missing(name: &str) -> Error {
    Error::other(format!("its revocation record has no `{name}`")).hint("revoke it at its issuer")
}

/// A [`Revocation`] as it is on disk, where all values are in one map.
#[derive(Serialize, Deserialize)]
struct Stored {
    kind: String,
    details: Fields,
    /// The names of the secrets among `details`. An older record lacks this.
    secrets: Option<Vec<String>>,
    #[serde(default)]
    lingers: bool,
}

const ADDRESS: &str = "address";
const ROUTE_PREFIX: &str = "http.";

impl From<Revocation> for Stored {
    fn from(Revocation { kind, route, details, lingers }: Revocation) -> Self {
        let (mut all, mut secrets) = (Fields::default(), Vec::new());
        if !route.address.is_empty() {
            all.set(ADDRESS, route.address);
        }
        for (prefix, part) in [(ROUTE_PREFIX, route.settings), ("", details)] {
            for (name, value) in part.public {
                all.set(&format!("{prefix}{name}"), value);
            }
            for (name, value) in part.secrets.iter() {
                all.set(&format!("{prefix}{name}"), value.clone());
                secrets.push(format!("{prefix}{name}"));
            }
        }
        Self { kind, details: all, secrets: Some(secrets), lingers }
    }
}

impl From<Stored> for Revocation {
    fn from(Stored { kind, details: mut all, secrets, lingers }: Stored) -> Self {
        let address = all.remove(ADDRESS).unwrap_or_default().expose().to_owned();
        let mut route = Route { address, settings: Details::default() };
        let mut details = Details::default();
        for (stored_name, value) in all.iter() {
            let is_secret = match &secrets {
                Some(secrets) => secrets.iter().any(|secret| secret == stored_name),
                None => is_secret_in_first_release(stored_name),
            };
            let (part, name) = match stored_name.strip_prefix(ROUTE_PREFIX) {
                Some(name) => (&mut route.settings, name),
                None => (&mut details, stored_name),
            };
            if is_secret {
                part.secrets.set(name, value.clone());
            } else {
                part.public.insert(name.to_owned(), value.expose().to_owned());
            }
        }
        Self { kind, route, details, lingers }
    }
}

fn is_secret_in_first_release(name: &str) -> bool {
    name.ends_with("token") || name.starts_with("http.header.") || name.starts_with("http.client_")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn revocation(secret_name: &str) -> Revocation {
        let settings =
            Details::default().with_public("proxy", "p").with_secret("header.x", Secret::from("h"));
        Revocation {
            kind: "k".to_owned(),
            route: Route { address: "a".to_owned(), settings },
            details: Details::default()
                .with_public("id", "i")
                .with_secret(secret_name, Secret::from("s")),
            lingers: true,
        }
    }

    #[test]
    fn a_secret_stays_one_whatever_its_name() {
        let stored = serde_json::to_value(revocation("password")).unwrap();
        assert_eq!(serde_json::from_value::<Revocation>(stored).unwrap(), revocation("password"));
    }

    #[test]
    fn the_first_releases_form_is_read_and_still_written() {
        let details = json!({ "address": "a", "http.proxy": "p", "http.header.x": "h", "id": "i", "token": "s" });
        let stored = json!({ "kind": "k", "details": details, "lingers": true });
        assert_eq!(serde_json::from_value::<Revocation>(stored).unwrap(), revocation("token"));
        assert_eq!(serde_json::to_value(revocation("token")).unwrap()["details"], details);
    }
}
