//! The variables that lead the command's clients to the proxy.

use std::collections::BTreeMap;

use freshcred_core::{Environment, Result};
use freshcred_net::proxy::Target;

use super::client_settings::ClientSettings;

const HTTPS: [&str; 2] = ["HTTPS_PROXY", "https_proxy"];
const HTTP: [&str; 2] = ["HTTP_PROXY", "http_proxy"];
const ALL: [&str; 2] = ["ALL_PROXY", "all_proxy"];

/// These win over a proxy in the settings of npm, pip and cargo.
const OF_CLIENTS: [&str; 3] = ["npm_config_https_proxy", "PIP_PROXY", "CARGO_HTTP_PROXY"];

/// `env` has the variables that the command would have had without the proxy at `url`.
pub(super) fn for_proxy(
    env: &dyn Environment,
    url: &str,
    targets: &[Target],
    settings: &ClientSettings,
) -> Result<BTreeMap<String, String>> {
    let mut given = BTreeMap::new();
    let mut set = |name: &str, value: &str| _ = given.insert(name.to_owned(), value.to_owned());
    HTTPS.iter().for_each(|name| set(name, url));
    set("NODE_USE_ENV_PROXY", "1");
    // Only if the run knows the way out. A client's own setting may be the only one that does.
    if has_https_proxy(env) {
        OF_CLIENTS.iter().for_each(|name| set(name, url));
    }

    // A client would go round the proxy for a host in NO_PROXY, so such entries are removed. The
    // proxy still follows them, and so must then get the plain HTTP that they were for too.
    let mut needs_http = targets.iter().any(|target| target.name() == "127.0.0.1");
    for (name, twin) in [("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")] {
        let list = env.var(name)?.or(env.var(twin)?).unwrap_or_default();
        let entries = list.split([',', ' ']).map(str::trim).filter(|entry| !entry.is_empty());
        let (removed, kept): (Vec<_>, Vec<_>) =
            entries.partition(|entry| targets.iter().any(|one| one.may_be_in_no_proxy(entry)));
        needs_http |= !removed.is_empty();
        // Also if nothing is removed, so that a shell's start-up files cannot put a host back.
        set(name, &kept.join(","));
    }
    if needs_http && HTTP.iter().chain(&ALL).any(|name| env.is_set(name)) {
        HTTP.iter().for_each(|name| set(name, url));
    }

    // git prefers `http.proxy` to the variables. A setting for one URL wins over that.
    if settings.git_has_proxy {
        let count = env.var("GIT_CONFIG_COUNT")?.and_then(|count| count.parse().ok()).unwrap_or(0);
        for (index, target) in (count..).zip(targets) {
            set(&format!("GIT_CONFIG_KEY_{index}"), &format!("http.{}.proxy", target.url()));
            set(&format!("GIT_CONFIG_VALUE_{index}"), url);
        }
        set("GIT_CONFIG_COUNT", &(count + targets.len()).to_string());
    }
    // With this, Go 1.27 reads SSL_CERT_FILE there even for a program that declares an older Go.
    if matches!(std::env::consts::OS, "macos" | "windows") {
        let earlier = env.var("GODEBUG")?.map(|earlier| earlier + ",").unwrap_or_default();
        set("GODEBUG", &(earlier + "x509sslcertoverrideplatform=1"));
    }
    Ok(given)
}

/// In a sandbox, the proxy at `url` is the way to everything but the sandbox's own loopback.
pub(super) fn for_sandbox(url: &str) -> impl Iterator<Item = (&'static str, &str)> {
    let proxies = HTTPS.into_iter().chain(HTTP).chain(OF_CLIENTS).map(move |name| (name, url));
    let direct = ["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,::1,127.0.0.1"));
    proxies.chain(direct).chain([("NODE_USE_ENV_PROXY", "1")])
}

pub(super) fn has_https_proxy(env: &dyn Environment) -> bool {
    HTTPS.iter().chain(&ALL).any(|name| env.is_set(name))
}
