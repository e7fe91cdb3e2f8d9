//! Runs that outlast their credentials: `refreshing` and `--restart`.

mod kube;
mod listener;
mod listener_support;
mod terraform;
mod vault;
mod vault_routes;
