//! What the variables that a token helper inherits say about the CLI's server.

use freshcred_core::{Environment, Kind, Result};
use freshcred_net::http::{Address, segment};

use super::server::Location;

// The cache names of tokens whose server is not known. Nothing is ever sent to these addresses.
const UNKNOWN: &str = "https://unknown-address.invalid";
const DEV_SERVER: &str = "https://dev-server.invalid";

/// The hosts by which a server listens on this machine's loopback, or is reached there.
const THIS_MACHINE: [&str; 6] = ["", "localhost", "127.0.0.1", "0.0.0.0", "[::1]", "[::]"];
/// What OpenBao tells a helper in place of any Unix socket.
const BAO_SOCKET: &str = "http://localhost";

impl Location {
    /// Stands for a server that the helper cannot name.
    pub fn unknown() -> Self {
        Self { address: Address::parse(UNKNOWN).expect("it is a URL"), namespace: None }
    }

    /// Stands for the development server that listens at `HOST:PORT`, or at the usual place.
    pub fn dev_server(listener: Option<&str>) -> Self {
        let (host, port) = listener.and_then(|text| text.rsplit_once(':')).unwrap_or(("", "8200"));
        let host = if THIS_MACHINE.contains(&host) { "localhost" } else { host };
        let address = match (host, port) {
            ("localhost", "8200") => DEV_SERVER.to_owned(),
            _ => format!("{DEV_SERVER}/{}", segment(&format!("{host}:{port}"))),
        };
        Self { address: Address::parse(&address).expect("it is a URL"), namespace: None }
    }

    /// Stands for a development server that listens at this location. With no address, the CLI
    /// talks to the usual place.
    pub fn as_dev_server(&self) -> Self {
        let url = self.address.join("/");
        let listener =
            url.host_str().zip(url.port_or_known_default()).filter(|_| !self.is_unknown());
        Self::dev_server(listener.map(|(host, port)| format!("{host}:{port}")).as_deref())
    }

    /// The CLI's server. It is unknown if `VAULT_ADDR` is unset or no address.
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
        self.address.as_str() == UNKNOWN || self.address.as_str().starts_with(DEV_SERVER)
    }

    /// The locations whose tokens may be used here, best first: this namespace, then each one above
    /// it, and then a development server at this address.
    pub fn token_locations(&self) -> Vec<Self> {
        let mut all = vec![self.clone()];
        let mut namespace = self.namespace.as_deref();
        while let Some(child) = namespace {
            namespace = child.rsplit_once('/').map(|(parent, _)| parent);
            all.push(Self { address: self.address.clone(), namespace: namespace.map(Into::into) });
        }
        all.push(self.as_dev_server());
        all
    }
}

/// Whether the address in the variables may stand for a Unix socket.
pub(super) fn may_hide_socket(env: &dyn Environment) -> bool {
    let is_placeholder = |name| env.var_os(name).is_some_and(|address| address == BAO_SOCKET);
    is_placeholder("BAO_ADDR") && is_placeholder("VAULT_ADDR")
}
