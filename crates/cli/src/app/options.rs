//! Flags that several programs share, and the variables that stand in for them.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use freshcred_core::{Demand, Error, Force, Result, duration, os};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Common {
    /// The config file [env: FRESHCRED_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// The cache's folder [env: FRESHCRED_CACHE_DIR]
    #[arg(long, global = true, value_name = "DIR")]
    pub(crate) cache_dir: Option<PathBuf>,
    /// Use a separate part of the cache, such as one for a CI job [env: FRESHCRED_SCOPE]
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) scope: Option<String>,
    /// The time limit on each wait, request and command [env: FRESHCRED_TIMEOUT] [default: 30s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = timeout)]
    pub(crate) timeout: Option<Duration>,
    /// Explain each step on stderr; never shows a secret [env: FRESHCRED_LOG]
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub(crate) verbose: u8,
}

/// For the commands that serve credentials.
#[derive(Args, Clone, Copy, Default)]
#[command(next_help_heading = None)]
pub(crate) struct Serving {
    /// Fail unless the credential lasts at least this long
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    pub(crate) min_ttl: Option<Duration>,
    /// Obtain a new credential now, even if one is cached or the last attempt failed
    #[arg(long)]
    pub(crate) refresh: bool,
    /// Whether a person may be asked to log in [env: FRESHCRED_INTERACTIVE] [default: auto]
    #[arg(long, value_name = "WHEN")]
    pub(crate) interactive: Option<Interactive>,
}

/// The flags of every consumer's helper binary.
#[derive(Args, Default)]
pub(crate) struct HelperOptions {
    #[command(flatten)]
    pub(crate) serving: Serving,
    #[command(flatten)]
    pub(crate) common: Common,
}

#[derive(ValueEnum, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interactive {
    Auto,
    Always,
    Never,
}

impl Common {
    /// Fills in from the environment what no flag has set.
    pub(crate) fn completed(self) -> Result<Self> {
        let is_logging = os::var("FRESHCRED_LOG")?.is_some_and(|level| {
            !matches!(level.as_str(), "0" | "off" | "false" | "warn" | "error")
        });
        Ok(Self {
            timeout: self.timeout()?,
            config: self.config.or_else(|| os::path_var("FRESHCRED_CONFIG")),
            cache_dir: self.cache_dir.or_else(|| os::path_var("FRESHCRED_CACHE_DIR")),
            scope: or_variable(self.scope, "FRESHCRED_SCOPE", |name| Ok(name.to_owned()))?,
            verbose: self.verbose.max(is_logging.into()),
        })
    }

    pub(crate) fn timeout(&self) -> Result<Option<Duration>> {
        or_variable(self.timeout, "FRESHCRED_TIMEOUT", timeout)
    }
}

impl Serving {
    pub(crate) fn demand(self) -> Demand {
        let force = if self.refresh { Force::Replace } else { Force::No };
        Demand { min_ttl: self.min_ttl.unwrap_or_default(), force, ..Demand::default() }
    }

    /// For a credential that a whole run will depend on.
    pub(crate) fn verified_demand(self) -> Demand {
        Demand { verify: true, ..self.demand() }
    }

    pub(crate) fn interactive(self) -> Result<Interactive> {
        let parse = |text: &str| {
            Interactive::from_str(text, true).map_err(|_| "not auto, always or never".to_owned())
        };
        Ok(or_variable(self.interactive, "FRESHCRED_INTERACTIVE", parse)?
            .unwrap_or(Interactive::Auto))
    }
}

fn or_variable<T>(
    flag: Option<T>,
    name: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>> {
    if flag.is_some() {
        return Ok(flag);
    }
    let Some(text) = os::var(name)? else { return Ok(None) };
    parse(&text).map(Some).map_err(|cause| Error::usage(format!("{name} is {cause}")))
}

fn timeout(text: &str) -> Result<Duration, String> {
    match duration::parse(text)? {
        Duration::ZERO => Err("zero; give a time limit such as 30s".to_owned()),
        span => Ok(span),
    }
}
