//! When a credential is fetched, renewed, replaced and revoked.

mod concurrency;
mod healing;
mod lifetimes;
mod lost_tokens;
mod outages;
mod revocation;
