//! Runs that outlast their credentials: `refreshing`, `--restart` and the warnings.

mod aws;
mod azure;
mod google;
mod kube;
mod listener;
mod listener_support;
mod providers;
mod restart;
mod terraform;
mod vault;
mod vault_routes;
mod warnings;
