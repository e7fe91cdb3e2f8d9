//! One error type, sorted by what the caller does next.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller of a failed operation should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Fix the command line.
    Usage,
    /// Fix the config or an input.
    Config,
    /// An input is not there. The only kind on which `first-of` always moves on.
    Absent,
    /// The issuer did not answer properly: try again soon.
    Unavailable,
    /// The issuer said no: try again rarely.
    Refused,
    /// The issuer definitely no longer knows the credential that was presented: replace it.
    Rejected,
    /// Only a person can go on.
    LoginNeeded,
    /// The caller has given up. It says nothing about the credential, and is never stored.
    Cancelled,
    #[serde(other)]
    Other,
}

/// Why a failure may soon pass by itself. Another attempt then does no harm. Each vendor's
/// table of errors says which these are, and `engine/retry.rs` acts on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// The issuer gets too many requests.
    Throttled,
    /// The vendor's own clients try again for this long.
    Within { seconds: u16 },
}

/// What failed and what to do about it. Never holds a secret: it is printed, and stored in the cache.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub hint: Option<String>,
    /// The credential that failed, which in a chain may be a parent of the one asked for.
    pub credential: Option<String>,
    /// With [`Kind::Rejected`]: it is this parent that the issuer called invalid.
    #[serde(skip)]
    pub parent: Option<String>,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    #[serde(skip)]
    pub passing: Option<Passing>,
    /// The HTTP status, if the issuer itself sent the error and not a gateway in front of it.
    #[serde(skip)]
    pub status: Option<u16>,
    /// The HTTP status of a reply that is not the issuer's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub foreign_status: Option<u16>,
    /// There was no connection, so nothing was sent.
    #[serde(skip)]
    pub is_unsent: bool,
    /// It was read from the cache, so it tells of an earlier attempt and not of a new one.
    #[serde(skip, default = "always")]
    pub is_from_cache: bool,
}

fn always() -> bool {
    true
}

impl Error {
    /// An error with no hint.
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            hint: None,
            credential: None,
            parent: None,
            retry_after: None,
            passing: None,
            status: None,
            foreign_status: None,
            is_unsent: false,
            is_from_cache: false,
        }
    }

    /// Whether a gateway has answered with a redirect or a 4xx other than 429. It has refused this
    /// caller, or replaced the issuer's refusal with its own page. Other callers may be unaffected.
    pub fn is_turned_away(&self) -> bool {
        matches!(self.foreign_status, Some(300..=428 | 430..500))
    }

    /// Whether the issuer has surely not acted on the request.
    pub(crate) fn had_no_effect(&self) -> bool {
        self.is_unsent || matches!(self.status.or(self.foreign_status), Some(429 | 503))
    }

    /// An error of [`Kind::Usage`].
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Kind::Usage, message)
    }

    /// An error of [`Kind::Config`].
    pub fn config(message: impl Into<String>) -> Self {
        Self::new(Kind::Config, message)
    }

    /// An error of [`Kind::Unavailable`].
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Kind::Unavailable, message)
    }

    /// An error of [`Kind::Refused`].
    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(Kind::Refused, message)
    }

    /// An error of [`Kind::Other`].
    pub fn other(message: impl Into<String>) -> Self {
        Self::new(Kind::Other, message)
    }

    /// The error of work that its caller no longer wants.
    pub fn cancelled() -> Self {
        Self::new(Kind::Cancelled, "it was interrupted")
    }

    /// An error that tells the user to run `freshcred login NAME`.
    pub fn login_needed(name: &str, cause: impl Into<String>) -> Self {
        Self::new(Kind::LoginNeeded, cause)
            .about(name)
            .hint(format!("run `freshcred login {}`", crate::shell::last_word(name)))
    }

    /// An error that tells the user to run `freshcred approve NAME`.
    pub fn approval_needed(name: &str) -> Self {
        Self::login_needed(name, "it is served only for a while after a person has agreed").hint(
            format!("run `freshcred approve {}` on a terminal", crate::shell::last_word(name)),
        )
    }

    /// A failed file operation, such as `Error::io("read", path, &error)`.
    pub fn io(action: &str, path: &std::path::Path, error: &std::io::Error) -> Self {
        Self::other(format!("cannot {action} {}: {error}", path.display()))
    }

    /// Changes the kind.
    #[must_use]
    pub fn kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// Sets the user's next step.
    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Says why it may soon pass.
    #[must_use]
    pub fn passing(self, passing: Passing) -> Self {
        Self { passing: Some(passing), ..self }
    }

    /// Puts what was being done in front of the cause.
    #[must_use]
    pub fn context(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// Names the credential, unless a parent has already been named.
    #[must_use]
    pub fn about(mut self, credential: &str) -> Self {
        self.credential.get_or_insert_with(|| credential.to_owned());
        self
    }

    /// The exit code, from sysexits.h. Never 2, which some callers take for a kind of success.
    pub fn exit_code(&self) -> u8 {
        match self.kind {
            Kind::Usage => 64,
            Kind::Unavailable => 69,
            Kind::Refused | Kind::Rejected | Kind::LoginNeeded => 77,
            Kind::Config | Kind::Absent => 78,
            Kind::Cancelled | Kind::Other => 1,
        }
    }
}

/// One line, without the hint. `{:#}` adds the hint, for a warning that quotes an error.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.credential {
            write!(f, "credential `{name}`: ")?;
        }
        f.write_str(&self.message)?;
        match &self.hint {
            Some(hint) if f.alternate() => write!(f, "; {hint}"),
            _ => Ok(()),
        }
    }
}

impl std::error::Error for Error {}
