//! A set's locks and state. They are kept beside its files, since they are about that folder
//! whichever cache and scope filled it. They hold no secret.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use freshcred_core::cache::{Slot, wait_for_lock};
use freshcred_core::os::{self, FileLock};
use freshcred_core::{Digest, Error, Result, Timestamp, duration};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::failed;
use super::written::Written;

pub struct SetState(PathBuf);

/// Held while the files are worked out and written, so that older ones never follow newer ones.
pub(super) struct WriteLock(#[expect(dead_code, reason = "it is held for its drop")] FileLock);

/// Held while a hook runs. It is not the write lock, since a hook may restart a service that
/// syncs before it starts.
pub(super) struct HookLock(#[expect(dead_code, reason = "it is held for its drop")] FileLock);

/// Which hooks have run, and so which are still to be run.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct HookState {
    /// The last generation that `on_change` succeeded for.
    pub(super) generation: Option<String>,
    /// The certificate that `on_stale` last ran for.
    #[serde(rename = "remedied")]
    pub(super) on_stale_ran_for: Option<String>,
}

/// How the last sync went, for `status`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    pub expires_at: Option<Timestamp>,
    pub error: Option<Error>,
    /// Whether `error` is a failure of `on_change`. `None` if there is no error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) on_change_failed: Option<bool>,
    /// The `verify` entries that did not present the certificate.
    pub stale: Vec<String>,
    /// The credentials in the files that a revocation can end.
    pub credentials: Vec<CredentialInFiles>,
    /// The cache that those are in.
    #[serde(with = "os::stored_path::optional")]
    pub cache_dir: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct CredentialInFiles {
    pub name: String,
    pub slot: Slot,
    pub id: Digest,
}

impl SetState {
    const HOOKS: &str = "told.json";
    const HEALTH: &str = "health.json";
    const WRITTEN: &str = "written.json";

    pub fn of(dir: &Path) -> Self {
        Self(dir.join("..freshcred"))
    }

    pub(super) fn exists(&self) -> bool {
        self.0.exists()
    }

    pub(super) fn remove(&self, _: WriteLock) -> Result<()> {
        fs::remove_dir_all(&self.0).map_err(failed("remove", &self.0))
    }

    pub(super) fn lock_files(&self, timeout: Duration) -> Result<WriteLock> {
        let lock = wait_for_lock(&os::System, timeout, || Ok(self.try_lock("write.lock")?.into()))?;
        lock.map(WriteLock).ok_or_else(|| {
            let waited = duration::format(timeout);
            Error::unavailable(format!("waited {waited} for another sync of it"))
                .hint("try again, or raise --timeout")
        })
    }

    /// `None` while another process is running a hook.
    pub(super) fn try_lock_hooks(&self) -> Result<Option<HookLock>> {
        Ok(self.try_lock("hooks.lock")?.map(HookLock))
    }

    pub(super) fn hooks(&self) -> HookState {
        self.load(Self::HOOKS).unwrap_or_default()
    }

    pub(super) fn update_hooks(
        &self,
        _: &HookLock,
        change: impl FnOnce(&mut HookState),
    ) -> Result<()> {
        let mut hooks = self.hooks();
        change(&mut hooks);
        self.save(Self::HOOKS, &hooks)
    }

    /// `None` before the first sync.
    pub fn health(&self) -> Option<Health> {
        let mut health: Health = self.load(Self::HEALTH)?;
        // An older note has no such field, and marks such an error with these words.
        if let (None, Some(error)) = (health.on_change_failed, &health.error) {
            health.on_change_failed = Some(error.message.starts_with("the files are in place"));
        }
        Some(health)
    }

    pub(super) fn save_health(&self, health: &Health) -> Result<()> {
        if self.health().as_ref() == Some(health) {
            return Ok(());
        }
        self.save(Self::HEALTH, health)
    }

    pub(super) fn written(&self) -> Option<Written> {
        self.load(Self::WRITTEN)
    }

    pub(super) fn written_path(&self) -> PathBuf {
        self.0.join(Self::WRITTEN)
    }

    pub(super) fn save_written(&self, _: &WriteLock, written: &Written) -> Result<()> {
        self.save(Self::WRITTEN, written)
    }

    fn try_lock(&self, name: &str) -> Result<Option<FileLock>> {
        let path = self.0.join(name);
        let open = || -> std::io::Result<File> {
            self.0.parent().map_or(Ok(()), os::create_open_folders)?;
            os::create_private_folders(&self.0)?;
            os::open_private(&path)
        };
        open().and_then(FileLock::try_on).map_err(failed("lock", &path))
    }

    fn load<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.0.join(name)).ok()?).ok()
    }

    fn save(&self, name: &str, note: &impl Serialize) -> Result<()> {
        let path = self.0.join(name);
        let bytes = serde_json::to_vec(note).expect("a note is plain data");
        os::replace(&path, &bytes).map(drop).map_err(failed("write", &path))
    }
}
