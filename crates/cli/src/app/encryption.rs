//! `[cache] encrypt`: where the cache's key comes from.

use std::path::{Path, PathBuf};
use std::time::Duration;

use freshcred_core::cache::{self, Disk, KeySource};
use freshcred_core::config::{Document, Item};
use freshcred_core::{Digest, Error, Kind, Program, Result, Secret, Value, os};

/// A key must be long, because it is not stretched: that would slow down every hit.
const SHORTEST_KEY: usize = 32;

/// Set for the key's command, which would start itself without end if it used the cache.
const UNLOCKING: &str = "FRESHCRED_UNLOCKING";

pub(crate) enum Encrypt {
    Keyring,
    Env(String),
    File(PathBuf),
    Command(Program),
}

impl Encrypt {
    pub(crate) fn read(item: &Item) -> Result<Self> {
        match item.value() {
            Ok(Value::Text(text)) if text.expose() == "keyring" => Ok(Self::Keyring),
            Ok(Value::Env { name, .. }) => Ok(Self::Env(name)),
            Ok(Value::File { path, .. }) => Ok(Self::File(path)),
            Ok(Value::Command { program, .. }) => Ok(Self::Command(program)),
            Err(error) if item.table().is_ok() => Err(error),
            _ => Err(item
                .error("`encrypt` must be \"keyring\", or an env, file or command value")
                .hint("for example: encrypt = { env = \"CACHE_KEY\" }")),
        }
    }

    /// Whether a config that does not load may have been meant to turn encryption on.
    pub(crate) fn is_mentioned(document: &Document) -> bool {
        let mut lines = document.text.lines().filter_map(|line| line.split('#').next());
        lines.any(|line| {
            line.match_indices("encrypt").any(|(at, word)| {
                line[at + word.len()..].trim_start_matches([' ', '\t', '"', '\'']).starts_with('=')
            })
        })
    }

    pub(crate) fn unlock(&self, folder: Option<&Path>, timeout: Duration) -> Result<Secret> {
        let label = folder.unwrap_or(Path::new("the runtime folder")).to_string_lossy();
        // Never `Absent`, which callers take for "nothing to give".
        let source = self
            .source(&label, timeout)
            .map_err(|error| error.context("cannot get the cache's key").kind(Kind::Config))?;
        cache::unlock(&Disk::new(folder), &source, timeout).map_err(|error| error.context(label))
    }

    fn source(&self, folder: &str, timeout: Duration) -> Result<KeySource> {
        let absent =
            |what: String| Error::config(what).hint("provide it, or correct `[cache] encrypt`");
        let key: Secret = match self {
            Self::Keyring => {
                return Ok(KeySource::Keyring(format!("cache-{}", Digest::of(&[folder]))));
            }
            Self::Env(name) => os::var(name)
                .ok_or_else(|| absent(format!("the variable {name} is not set")))?
                .into(),
            Self::File(path) => os::read_text(path)?
                .ok_or_else(|| absent(format!("the file {} does not exist", path.display())))?
                .into(),
            Self::Command(_) if os::var(UNLOCKING).is_some() => {
                return Err(Error::config("its command calls back into freshcred")
                    .hint("get the key in a way that needs no cached credential"));
            }
            Self::Command(program) => {
                let env = [(UNLOCKING, Some("1")), ("KUBERNETES_EXEC_INFO", None)];
                os::run(&os::Run { program, env: &env, interactive: false, timeout })?
            }
        };
        let key = key.trimmed();
        if key.expose().len() < SHORTEST_KEY {
            return Err(Error::config(format!("it is shorter than {SHORTEST_KEY} characters"))
                .hint("make one with `openssl rand -hex 32`"));
        }
        Ok(KeySource::Given(key))
    }
}
