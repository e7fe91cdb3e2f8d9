//! The issuer's settings, and the truth about every secret that it has made.

use freshcred_core::Fields;

use crate::units::Time;

/// The user whose password is wrong.
pub(crate) const WRONG_PASSWORD_USER: &str = "mallory";

/// The credentials of a wide output.
pub(crate) const WIDE: [&str; 4] = ["lease", "lease-b", "lease-c", "cert"];

#[derive(Default)]
pub(crate) struct Issuer {
    pub(crate) terms: Terms,
    pub(crate) issued: Vec<Issued>,
    pub(crate) outage: Outage,
    /// When each request arrived.
    pub(crate) arrivals: Vec<Time>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Terms {
    /// The lifetime of a login or a session.
    pub(crate) login: Time,
    /// The lifetime of everything else.
    pub(crate) child: Time,
    /// Renewal ends at this many times the first life.
    pub(crate) max_ttl_factor: i64,
    /// The longest that a request or a reply is on its way.
    pub(crate) latency: Time,
    /// A gateway puts a page of its own on the issuer's refusals.
    pub(crate) hides_refusals: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Outage {
    pub(crate) during: std::ops::Range<Time>,
    pub(crate) fault: Fault,
}

/// What an outage looks like to a caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Fault {
    #[default]
    Sealed,
    /// The issuer asks for a pause.
    Overloaded,
    Hanging,
    /// A gateway answers in the issuer's place, with this status.
    Page(u16),
    /// All works, except that right passwords are refused, as after a restore.
    RefusingPasswords,
}

/// What a caller asks for: a credential's name, in a scope, as a user.
pub(crate) type Need = (&'static str, &'static str, &'static str);

/// An index into [`Issuer::issued`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Id(pub(crate) usize);

#[derive(Clone, Debug)]
pub(crate) struct Issued {
    pub(crate) need: Need,
    pub(crate) owner: &'static str,
    pub(crate) minted_at: Time,
    pub(crate) renewed_at: Time,
    pub(crate) expires_at: Time,
    pub(crate) revoked_at: Option<Time>,
    pub(crate) dies_with: Option<Id>,
    /// Its life as first granted.
    pub(crate) initial_ttl: Time,
}

impl Id {
    pub(crate) fn secret(self) -> String {
        format!("secret-{:05}", self.0)
    }

    /// The secret that is the token among `fields`.
    pub(crate) fn of(fields: &Fields) -> Self {
        let number = fields.expose(Fields::TOKEN).trim_start_matches("secret-");
        Self(number.parse().expect("one of the issuer's secrets"))
    }
}

impl Issuer {
    pub(crate) fn expiry(&self, id: Id) -> Time {
        let Issued { expires_at, dies_with, .. } = self.issued[id.0];
        dies_with.map_or(expires_at, |token| expires_at.min(self.expiry(token)))
    }

    pub(crate) fn revocation(&self, id: Id) -> Option<Time> {
        let Issued { revoked_at, dies_with, .. } = self.issued[id.0];
        revoked_at.into_iter().chain(dies_with.and_then(|token| self.revocation(token))).min()
    }
}
