//! The current context, quickly. Parsing a large kubeconfig costs more than a hit, so the answer is
//! stored with a digest of the files.

use std::path::PathBuf;

use freshcred_core::{Digest, Hasher, os};
use freshcred_dotfile::KeyPath;
use serde::{Deserialize, Serialize};

use super::kubeconfig::{self, Kubeconfigs};
use crate::app::Common;

#[derive(Serialize, Deserialize)]
pub(crate) struct CurrentContext {
    /// Of the kubeconfigs that this was read from.
    digest: Digest,
    /// Empty if there is no current context.
    pub(crate) name: String,
    /// Set if its user runs `freshcred-kube NAME`.
    call: Option<Call>,
}

#[derive(Serialize, Deserialize)]
struct Call {
    credential: String,
    config: Option<PathBuf>,
    cache_dir: Option<PathBuf>,
    scope: Option<String>,
}

impl CurrentContext {
    /// `None` if there is none, or a kubeconfig cannot be read.
    pub(crate) fn read() -> Option<Self> {
        let (mut hasher, mut is_any_there) = (Hasher::default(), false);
        for path in Kubeconfigs::paths(None).ok()? {
            if let Some(content) = os::read_settings(&path).ok()? {
                hasher.add(content);
                is_any_there = true;
            }
        }
        if !is_any_there {
            return None;
        }
        let (digest, folder) = (hasher.finish(), os::cache_home()?.join("freshcred"));
        let file = folder.join("kube-context.json");
        let stored = os::read_bytes(&file).ok().flatten().unwrap_or_default();
        let context = match serde_json::from_slice::<Self>(&stored) {
            Ok(stored) if stored.digest == digest => stored,
            _ => {
                let context = Self::parse(digest)?;
                // Without the file, each prompt is only slower.
                let _ = os::create_private_folders(&folder)
                    .and_then(|()| os::replace(&file, &serde_json::to_vec(&context)?));
                context
            }
        };
        (!context.name.is_empty()).then_some(context)
    }

    /// The credential that kubectl would get, and the options that the plugin would have.
    pub(crate) fn credential(&self, own: Common) -> Option<(String, Common)> {
        let call = self.call.as_ref()?;
        let options = Common {
            config: call.config.clone().or(own.config),
            cache_dir: call.cache_dir.clone().or(own.cache_dir),
            scope: call.scope.clone().or(own.scope),
            ..own
        };
        Some((call.credential.clone(), options))
    }

    fn parse(digest: Digest) -> Option<Self> {
        let files = Kubeconfigs::open(None).ok()?;
        let name = files.get(&kubeconfig::current_context()).as_str().unwrap_or_default();
        let user = files.get(&KeyPath::named("contexts", name))["context"]["user"].as_str();
        let exec = &files.get(&KeyPath::named("users", user.unwrap_or_default()))["user"]["exec"];
        let helper = if kubeconfig::is_ours(exec) { kubeconfig::call(exec) } else { None };
        let call = helper.and_then(|helper| {
            let Common { config, cache_dir, scope, .. } = helper.options.common;
            Some(Call { credential: helper.name?, config, cache_dir, scope })
        });
        Some(Self { digest, name: name.to_owned(), call })
    }
}
