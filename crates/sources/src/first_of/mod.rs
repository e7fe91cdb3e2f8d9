//! `source = "first-of"`: the first of several credentials whose inputs are present.

use std::sync::Arc;
use std::time::Duration;

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::engine::{Context, Served};
use freshcred_core::{
    Declaration, Definition, Error, Grant, Kind, Life, Result, Source, SourceKind, Storing, debug,
};

/// How long a fallback is used before the better credential is tried again. The back-off of that
/// credential protects its issuer.
const FALLBACK_LIFE: Duration = Duration::from_secs(10);

const CHOICES: &[&str] = &["fail", "next"];

pub(crate) const KIND: &dyn SourceKind = &Declaration {
    name: "first-of",
    keys: &[&[
        Key::required("credentials", Shape::Texts, "The credentials to try, best first."),
        Key::new(
            "on_unavailable",
            Shape::OneOf(CHOICES),
            "What to do if an issuer is down: fail, or try the next credential. Default: fail.",
        ),
    ]],
    read: FirstOf::read,
    renew: None,
    check: None,
    revokers: &[],
};

struct FirstOf {
    members: Vec<Arc<Definition>>,
    passes_outages: bool,
}

impl FirstOf {
    fn read(table: &Table) -> Result<Self> {
        let list = table.require("credentials")?;
        let members = list.list().iter().map(Item::parent).collect::<Result<Vec<_>>>()?;
        if members.is_empty() {
            return Err(list.expected("a list of at least one credential"));
        }
        let choice = table.optional("on_unavailable", |item| item.one_of(CHOICES))?;
        Ok(Self { members, passes_outages: choice == Some("next") })
    }
}

impl Source for FirstOf {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let (mut absences, mut outage) = (Vec::new(), None);
        for member in &self.members {
            let error = match attempt(cx, member) {
                Ok(served) => {
                    let life = if outage.is_some() {
                        Life::CachedFor(FALLBACK_LIFE)
                    } else {
                        Life::Forever
                    };
                    let mut grant = Grant::new(served.credential.fields, life);
                    if let Some(mark) = served.credential.renewal_data.get(Grant::TOKEN_IS_COPY) {
                        grant.renewal_data.set(Grant::TOKEN_IS_COPY, mark.clone());
                    }
                    return Ok(grant);
                }
                Err(error) => error,
            };
            debug!("`{}` is not available: {error}", member.name);
            match error.kind {
                Kind::Absent => absences.push(format!("`{}`: {}", member.name, error.message)),
                Kind::Unavailable if self.passes_outages && !error.is_turned_away() => {
                    outage = outage.or(Some(error))
                }
                _ => return Err(error),
            }
        }
        Err(outage.unwrap_or_else(|| {
            let message = format!("none of its credentials is present: {}", absences.join("; "));
            Error::new(Kind::Absent, message).hint("provide the inputs of one of them")
        }))
    }

    fn storing(&self) -> Storing {
        Storing::Choice
    }
}

fn attempt(cx: &mut Context, member: &Arc<Definition>) -> Result<Served> {
    // The cache would still serve a stored credential whose rotating input has been removed. A source
    // that is not stored checks its own inputs, so that half a key pair is an error and not absent.
    if member.source.storing().is_stored() {
        cx.ensure_present(member)?;
    }
    cx.credential(member)
}
