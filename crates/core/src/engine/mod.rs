//! Serves credentials: read, and only if that is not enough, lock, read again, fetch and store.
//!
//! Start with `serve.rs`, which is that loop, and `plan.rs`, which decides each of its steps. The
//! engine reaches the world only through a [`Host`](crate::Host), a [`Cache`](crate::cache::Cache)
//! and the sources, so that tests can replace all three.

pub mod approvals;
pub mod exported;
pub mod healing;
pub mod withheld;

pub(crate) mod request;
pub(crate) mod retry;
pub(crate) mod session;
pub(crate) mod store;
pub(crate) mod target;

mod account;
mod binding;
mod confirm;
mod context;
mod events;
mod explain;
mod failure;
mod fetch;
mod guards;
mod handle;
mod inputs;
mod key;
mod maker;
mod outage;
mod output;
mod parallel;
mod person;
mod plan;
mod question;
mod resolve;
mod serve;
mod served;
mod standing;
mod temporary;
#[cfg(test)]
mod tests;
mod validity;
mod values;
mod worker;

pub use self::binding::SecretGuard;
pub use self::context::Context;
pub use self::guards::Retention;
pub use self::handle::Engine;
pub use self::maker::Maker;
pub use self::output::OutputContext;
pub use self::question::{Answer, Question};
pub use self::served::Served;
pub use self::session::Session;
pub use self::temporary::TemporaryToken;
pub(crate) use self::validity::Validity;
