//! What the variables that a token helper inherits say about the CLI's server.

use freshcred_core::{Environment, Kind, Result};
use freshcred_net::http::Address;

use super::server::Location;

/// The cache name of a token whose server is not known. Nothing is ever sent to this address.
const UNKNOWN: &str = "https://unknown-address.invalid";

/// What OpenBao tells a helper in place of any Unix socket.
const BAO_SOCKET: &str = "http://localhost";

impl Location {
    /// Stands for a server that the helper cannot name.
    pub fn unknown() -> Self {
        Self { address: Address::parse(UNKNOWN).expect("it is a URL"), namespace: None }
    }

    /// The CLI's server. It is unknown if `VAULT_ADDR` is unset or no address, such as the
    /// `dev-server` of `bao server -dev`.
    pub fn of_cli(env: &dyn Environment) -> Result<Self> {
        if env.var("VAULT_ADDR")?.is_some_and(|text| Address::parse(&text).is_err()) {
            return Ok(Self::unknown());
        }
        match Self::from_env(env) {
            Err(error) if error.kind == Kind::Absent => Ok(Self::unknown()),
            location => location,
        }
    }

    pub fn is_unknown(&self) -> bool {
        self.address.as_str() == UNKNOWN
    }

    /// The locations whose tokens may be used here, best first: this namespace, then each one above
    /// it. A server on this machine may also be the unknown one, as a development server is.
    pub fn token_locations(&self) -> Vec<Self> {
        let mut all = vec![self.clone()];
        let mut namespace = self.namespace.as_deref();
        while let Some(child) = namespace {
            namespace = child.rsplit_once('/').map(|(parent, _)| parent);
            all.push(Self { address: self.address.clone(), namespace: namespace.map(Into::into) });
        }
        if self.address.is_loopback() || self.address.join("/").host_str() == Some("0.0.0.0") {
            all.push(Self::unknown());
        }
        all
    }
}

/// Whether the address in the variables may stand for a Unix socket.
pub(super) fn may_hide_socket(env: &dyn Environment) -> bool {
    let is_placeholder = |name| env.var_os(name).is_some_and(|address| address == BAO_SOCKET);
    is_placeholder("BAO_ADDR") && is_placeholder("VAULT_ADDR")
}
