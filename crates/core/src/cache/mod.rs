//! The cache: entries and revocation records in a [`Storage`]. `docs/reference/cache.md` has the format.

pub(crate) mod cleanup;
pub(crate) mod log_file;

mod disk;
mod documents;
mod encryption;
mod entry;
mod folder;
mod key_file;
mod keyed;
mod lock;
mod note;
mod open;
mod places;
mod runs;
mod servers;
mod slot;
mod storage;
mod unlock;
mod view;
mod wait;

pub use self::disk::FORMAT;
pub use self::documents::Cache;
pub use self::entry::{CachedCredential, Entry, Failure, Link, Record, Superseded};
pub use self::key_file::KeyFile;
pub(crate) use self::lock::EntryLock;
pub use self::note::Approval;
pub(crate) use self::note::{NoteLock, Topic};
pub use self::places::{default_folder, own_paths};
pub use self::runs::{EmptyFolder, RunNote, SocketFile};
pub(crate) use self::servers::{Binding, Servers};
pub use self::slot::{Files, Scope, Slot};
pub use self::storage::{Lock, Storage};
pub use self::unlock::{CacheKey, KeySource, unlock};
pub(crate) use self::view::{View, WaitReason};
pub use self::wait::{LockAttempt, PERSON_TIMEOUT, wait_for_lock};
