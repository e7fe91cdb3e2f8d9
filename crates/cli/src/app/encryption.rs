//! `[cache] encrypt`: where the cache's key comes from.

use std::path::Path;
use std::time::Duration;

use freshcred_core::cache::{self, CacheKey, KeySource};
use freshcred_core::config::Item;
use freshcred_core::{Digest, Error, Kind, Program, Result, Secret, Value, os};
use freshcred_protocols::kube::EXEC_INFO;

/// A key must be long, because it is not stretched: that would slow down every hit.
const SHORTEST_KEY: usize = 32;

/// Set for the key's command, which would start itself without end if it used the cache.
const UNLOCKING: &str = "FRESHCRED_UNLOCKING";

/// Gets the key that the `encrypt` setting names, and unlocks the cache in `folder` with it.
pub(super) fn unlock(item: &Item, folder: Option<&Path>, timeout: Duration) -> Result<CacheKey> {
    let label = folder.unwrap_or(Path::new("the runtime folder")).to_string_lossy();
    let source = match item.value() {
        Ok(Value::Text(text)) if text.expose() == "keyring" => {
            Ok(KeySource::Keyring(format!("cache-{}", Digest::of(&[&*label]))))
        }
        Ok(Value::Env { name, .. }) => {
            os::var(&name).and_then(|key| given(key, format!("the variable {name} is not set")))
        }
        Ok(Value::File { path, .. }) => os::read_text(&path)
            .and_then(|key| given(key, format!("the file {} does not exist", path.display()))),
        Ok(Value::Command { program, .. }) => run(&program, timeout).and_then(checked),
        Err(error) if item.table().is_ok() => return Err(error),
        _ => {
            let error =
                item.error("`encrypt` must be \"keyring\", or an env, file or command value");
            return Err(error.hint("for example: encrypt = { env = \"CACHE_KEY\" }"));
        }
    };
    // Never `Absent`, which callers take for "nothing to give".
    let source =
        source.map_err(|error| error.context("cannot get the cache's key").kind(Kind::Config))?;
    cache::unlock(folder, &source, &os::System, timeout).map_err(|error| error.context(label))
}

fn given(key: Option<String>, if_absent: String) -> Result<KeySource> {
    let absent = || Error::config(if_absent).hint("provide it, or correct `[cache] encrypt`");
    checked(key.ok_or_else(absent)?.into())
}

fn run(program: &Program, timeout: Duration) -> Result<Secret> {
    if os::is_set(UNLOCKING) {
        return Err(Error::config("its command runs freshcred, which needs that same key")
            .hint("get the key in a way that needs no cached credential"));
    }
    let env = [(UNLOCKING, Some("1".as_ref())), (EXEC_INFO, None)];
    os::run(&os::Invocation { program, env: &env, interactive: false, timeout })
}

fn checked(key: Secret) -> Result<KeySource> {
    let key = key.trimmed();
    if key.expose().len() < SHORTEST_KEY {
        return Err(Error::config(format!("it is shorter than {SHORTEST_KEY} characters"))
            .hint("make one with `openssl rand -hex 32`"));
    }
    Ok(KeySource::Given(key))
}
