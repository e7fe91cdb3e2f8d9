//! Keeps a credential that names its cluster from going to another one.

use freshcred_core::config::{Catalog, Item};
use freshcred_core::shell;
use freshcred_core::{Error, Result};
use freshcred_net::http::Address;

/// The flag of `freshcred-kube` that allows another address. It names the credential's own address
/// too, so that it stops working when the config gives that name to another cluster.
const SAME_CLUSTER: &str = "--same-cluster";

/// A kubeconfig's server that is not the one that its credential names.
pub(super) struct Mismatch {
    name: String,
    server: String,
    expected: Address,
}

impl Mismatch {
    /// `None` if the credential `name` may go to `server`. `allowed` has the values of each
    /// `--same-cluster`.
    pub(super) fn find(
        catalog: &Catalog,
        name: &str,
        server: &str,
        allowed: &[String],
    ) -> Result<Option<Self>> {
        let expected = expected_servers(catalog, name)?;
        let is_expected = |text: &str| expected.iter().any(|address| is_at(text, address));
        let is_allowed = |pair: &[String]| {
            parse(&pair[0]).is_some_and(|other| parse(server) == Some(other))
                && is_expected(&pair[1])
        };
        if is_expected(server) || allowed.chunks_exact(2).any(is_allowed) {
            return Ok(None);
        }
        // An address that cannot be parsed may hold a password.
        let shown = || parse(server).map_or("URL".to_owned(), |address| address.to_string());
        let first = expected.into_iter().next();
        Ok(first.map(|expected| Self { name: name.to_owned(), server: shown(), expected }))
    }

    /// The arguments of `freshcred-kube` that allow it.
    pub(super) fn flag(&self) -> [String; 3] {
        [SAME_CLUSTER.to_owned(), self.server.clone(), self.expected.to_string()]
    }

    pub(super) fn error(&self) -> Error {
        let Self { server, expected, .. } = self;
        let setup = format!("freshcred setup kube {}", shell::native_word(&self.name));
        Error::config(format!("it is for {expected}, but the kubeconfig's server is {server}"))
            .about(&self.name)
            .hint(format!(
                "check FRESHCRED_CONFIG; if the cluster has moved, run `freshcred setup --all`, or \
                 `{setup} --force` if you set it up by name; if both are one cluster, run `{setup} --server {}`; add --user, --cluster and --context if the \
                 kubeconfig has other names",
                shell::native_word(server)
            ))
    }
}

/// Where the config says that the credential's cluster is. Empty if it does not say.
fn expected_servers(catalog: &Catalog, name: &str) -> Result<Vec<Address>> {
    if !catalog.has(name) {
        return Ok(Vec::new());
    }
    let table = catalog.named("credential", name, "credential")?;
    if let Some(kube) = table.optional("kube", Item::table)?
        && let Some(server) = kube.optional("server", Address::read)?
    {
        return Ok(vec![server]);
    }
    let keys: &[&str] = match catalog.credential(name)?.kind {
        "kubernetes" => &["server"],
        "rancher" => &["endpoint", "address"],
        _ => &[],
    };
    keys.iter().filter_map(|key| table.optional(key, Address::read).transpose()).collect()
}

/// Whether `server` is `address` or a path below it, as a cluster is below its Rancher.
fn is_at(server: &str, address: &Address) -> bool {
    server == address.as_str()
        || parse(server).is_some_and(|server| {
            let rest = server.as_str().strip_prefix(address.as_str());
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
}

/// kubectl also takes a server with no scheme.
fn parse(server: &str) -> Option<Address> {
    let scheme = if server.contains("://") { "" } else { "https://" };
    Address::parse(&format!("{scheme}{server}")).ok()
}
