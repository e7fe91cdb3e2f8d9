//! The users that kubectl sees, for `init`.

use std::collections::BTreeMap;

use freshcred_core::Result;
use serde_json::Value;

use super::kubeconfig::{self, Kubeconfigs};

pub(crate) struct User {
    pub(crate) name: String,
    /// Null if it has no exec plugin.
    pub(crate) exec: Value,
    pub(crate) uses_freshcred: bool,
    /// A key such as `token`, with which kubectl runs no plugin.
    pub(crate) other_login: Option<&'static str>,
    /// A context that joins it to a cluster that exists. The current one is preferred.
    pub(crate) context: Option<UserContext>,
}

pub(crate) struct UserContext {
    pub(crate) name: String,
    pub(crate) cluster: String,
}

/// All users, by name.
pub(crate) fn read() -> Result<Vec<User>> {
    let files = Kubeconfigs::open(None)?;
    let (clusters, current) =
        (merged(&files, "clusters"), files.get(&kubeconfig::current_context()));
    let mut contexts = BTreeMap::new();
    for (name, context) in merged(&files, "contexts") {
        if let (Some(user), Some(cluster)) = (context["user"].as_str(), context["cluster"].as_str())
            && clusters.contains_key(cluster)
            && (current == name || !contexts.contains_key(user))
        {
            contexts.insert(user, UserContext { name: name.into(), cluster: cluster.into() });
        }
    }
    let users = merged(&files, "users").into_iter().map(|(name, user)| User {
        name: name.to_owned(),
        exec: user["exec"].clone(),
        uses_freshcred: kubeconfig::is_ours(&user["exec"]),
        other_login: kubeconfig::conflicts(user).first().copied(),
        context: contexts.remove(name),
    });
    Ok(users.collect())
}

/// One list of all files. Of entries with the same name, the first counts.
fn merged<'f>(files: &'f Kubeconfigs, list: &'static str) -> BTreeMap<&'f str, &'f Value> {
    let mut merged = BTreeMap::new();
    for (name, settings) in files.0.iter().flat_map(|file| kubeconfig::entries(file, list)) {
        merged.entry(name).or_insert(settings);
    }
    merged
}
