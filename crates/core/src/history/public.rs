//! What the history may say about a credential.

use serde::{Deserialize, Serialize};

use crate::{Fields, Grant};

/// The most bytes of one value. Issuers choose them, and must not be able to fill the history.
const LONGEST_VALUE: usize = 512;

/// The issuer's public name for one credential. It must not be enough to authenticate with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handle {
    #[serde(rename = "type")]
    pub kind: HandleKind,
    pub value: String,
}

/// What the issuer calls a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HandleKind {
    Accessor,
    Lease,
    Serial,
    /// The name of the object that stands for the credential at its issuer.
    Name,
    KeyId,
    /// One that a later release has stored.
    #[serde(other)]
    Other,
}

/// Whose credential it is, and its handle. Entries and records keep this for later events.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublicFacts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handle: Option<Handle>,
}

impl HandleKind {
    /// A handle of this kind, for [`Grant::handle`].
    pub fn of(self, value: &str) -> Option<Handle> {
        (!value.is_empty()).then(|| Handle { kind: self, value: value.to_owned() })
    }
}

impl PublicFacts {
    pub(crate) fn of(grant: &Grant) -> Self {
        Self {
            identity: grant.display_name.clone().filter(|name| Self::may_show(grant, name)),
            handle: grant.handle.clone().filter(|handle| Self::may_show(grant, &handle.value)),
        }
    }

    /// Whether text from the issuer may go into the history: it is short, and holds neither the
    /// credential's token nor the one that it is renewed with.
    pub(crate) fn may_show(grant: &Grant, text: &str) -> bool {
        let mut tokens = [&grant.fields, &grant.renewal_data]
            .into_iter()
            .filter_map(|own| own.get(Fields::TOKEN));
        text.len() <= LONGEST_VALUE && !tokens.any(|token| text.contains(token.expose()))
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
