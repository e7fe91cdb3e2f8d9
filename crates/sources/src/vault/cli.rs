//! What the variables that a token helper inherits say about the CLI's server.

use freshcred_core::{Environment, Kind, Result};
use freshcred_net::http::Address;

use super::server::Location;

// The cache names of tokens whose server is not known. Nothing is ever sent to these addresses.
const UNKNOWN: &str = "https://unknown-address.invalid";
const DEV_SERVER: &str = "https://dev-server.invalid";

/// What OpenBao tells a helper in place of any Unix socket.
const BAO_SOCKET: &str = "http://localhost";

impl Location {
    /// Stands for a server that the helper cannot name.
    pub fn unknown() -> Self {
        Self { address: Address::parse(UNKNOWN).expect("it is a URL"), namespace: None }
    }

    /// Stands for a development server, which is somewhere on this machine.
    pub fn dev_server() -> Self {
        Self { address: Address::parse(DEV_SERVER).expect("it is a URL"), namespace: None }
    }

    /// The CLI's server. It is unknown if `VAULT_ADDR` is unset or no address.
    pub fn of_cli(env: &dyn Environment) -> Result<Self> {
        match env.var("VAULT_ADDR")? {
            // What `bao server -dev` tells a helper.
            Some(text) if text == "dev-server" => return Ok(Self::dev_server()),
            Some(text) if Address::parse(&text).is_err() => return Ok(Self::unknown()),
            _ => {}
        }
        match Self::from_env(env) {
            Err(error) if error.kind == Kind::Absent => Ok(Self::unknown()),
            location => location,
        }
    }

    pub fn is_unknown(&self) -> bool {
        [UNKNOWN, DEV_SERVER].contains(&self.address.as_str())
    }

    /// The locations whose tokens may be used here, best first: this namespace, then each one above
    /// it. A server that is unknown or on this machine may also be a development server.
    pub fn token_locations(&self) -> Vec<Self> {
        let mut all = vec![self.clone()];
        let mut namespace = self.namespace.as_deref();
        while let Some(child) = namespace {
            namespace = child.rsplit_once('/').map(|(parent, _)| parent);
            all.push(Self { address: self.address.clone(), namespace: namespace.map(Into::into) });
        }
        let is_local =
            self.address.is_loopback() || self.address.join("/").host_str() == Some("0.0.0.0");
        if is_local || *self == Self::unknown() {
            all.push(Self::dev_server());
        }
        all
    }
}

/// Whether the address in the variables may stand for a Unix socket.
pub(super) fn may_hide_socket(env: &dyn Environment) -> bool {
    let is_placeholder = |name| env.var_os(name).is_some_and(|address| address == BAO_SOCKET);
    is_placeholder("BAO_ADDR") && is_placeholder("VAULT_ADDR")
}
