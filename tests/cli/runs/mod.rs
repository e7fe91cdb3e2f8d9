//! Runs that outlast their credentials: `refreshing`, `--restart` and the warnings.

mod aws;
mod azure;
mod google;
mod providers;
mod restart;
mod warnings;
