//! When a credential is fetched, renewed, replaced and revoked.

mod concurrency;
mod healing;
mod lifetimes;
mod outages;
mod revocation;
