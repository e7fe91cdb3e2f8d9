//! When a credential is fetched, renewed, replaced and revoked.

mod concurrency;
mod healing;
mod leftovers;
mod lifetimes;
mod lost_tokens;
mod outages;
mod refusals;
mod revocation;
mod side_by_side;
