//! Removes what has expired, and what a crash has left.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::de::IgnoredAny;

use super::documents::SlotContent;
use super::entry::{Entry, Record};
use super::lock::{EntryLock, SlotLock};
use super::log_file::HISTORY;
use super::note::{Note, NoteLock, Topic};
use super::slot::{Files, Scope};
use super::view::View;
use crate::{Digest, Timestamp, os};

/// How long an unused entry stays if it has a session, or if children may depend on its subject.
const LONG_KEEP: Duration = Duration::from_secs(400 * 86_400);

/// How long a renewable credential's record is kept after its known expiry, since whoever has the
/// credential may have renewed it. `prune` waits this long only if the record is marked for
/// revocation.
pub(crate) const RENEWAL_GRACE: Duration = Duration::from_secs(86_400);

/// Cleans a locked slot and up to eight others of the same name. Each mint does this, so that files
/// do not pile up on a machine where nobody runs `prune`.
pub(crate) fn clean_slot_and_neighbours(view: &Arc<View>, lock: &EntryLock) {
    let slot = &lock.entry.slot;
    let mut others = Files::in_folder(view.cache.storage(), slot.folder());
    for own in others.extract_if(.., |files| files.slot == *slot) {
        remove_expired_files(view, lock, &own, RENEWAL_GRACE);
    }
    let start = view.host.random() as usize % others.len().max(1);
    others.rotate_left(start);
    for files in others.iter().take(8) {
        clean_slot(view, files, RENEWAL_GRACE);
    }
}

/// Removes what has expired in a scope, and then its empty folders.
pub(crate) fn clean_scope(view: &Arc<View>, scope: &Scope) {
    for files in view.cache.slots(scope, None) {
        clean_slot(view, &files, Duration::ZERO);
    }
    remove_empty_folders(view, scope);
}

/// Removes what a revoked scope has left: its empty entries and folders, and the shared secrets
/// that no other scope uses.
pub(crate) fn finish_scope(view: &Arc<View>, scope: &Scope) {
    let mut is_in_use = false;
    for files in view.cache.slots(scope, None) {
        let Some(lock) = EntryLock::try_take(view, &files.slot) else {
            is_in_use = true;
            continue;
        };
        let entry = &lock.entry;
        // Another scope may hold a child of a login in the default scope. That child is valid only
        // while the login's subject is the same, so the entry with the subject must stay.
        let has_subject = entry.subject_may_change && *scope == Scope::default();
        if entry.credential.is_some()
            || !entry.superseded.is_empty()
            || !entry.session_state.is_empty()
        {
            is_in_use = true;
        } else if !has_subject {
            remove_expired_files(view, &lock, &files, RENEWAL_GRACE);
            lock.delete();
        }
    }
    remove_empty_folders(view, scope);
    if !is_in_use {
        release_shared_secrets(view, scope);
    }
}

fn release_shared_secrets(view: &Arc<View>, scope: &Scope) {
    let folder = Topic::Remembered.folder();
    for files in view.cache.slots(&Scope::shared(), Some(folder)) {
        let unlocked = view.note(&files.slot);
        if (unlocked.used_by.contains(scope) || has_outlived_input_file(&unlocked))
            && let Ok(mut note) = NoteLock::take(view, &files.slot, folder)
        {
            note.used_by.retain(|user| user != scope);
            if note.used_by.is_empty() && !is_input_file_unchanged(&note) {
                note.delete();
            } else {
                note.save();
            }
        }
    }
}

/// Whether the file that a shared secret came from is unchanged. A later run then needs the secret.
fn is_input_file_unchanged(note: &Note) -> bool {
    let input_file = note.input_file.as_ref();
    input_file.is_some_and(|(path, digest)| digest_of_file(path).as_ref() == Some(digest))
}

/// Whether no scope uses a shared secret, and the file that it came from has changed or is gone.
fn has_outlived_input_file(note: &Note) -> bool {
    note.used_by.is_empty() && note.input_file.is_some() && !is_input_file_unchanged(note)
}

/// `None` if the file cannot be read.
pub(crate) fn digest_of_file(path: &Path) -> Option<Digest> {
    Some(Digest::of(&[os::read_text(path).ok()??.trim()]))
}

/// Removes the notes whose pauses ended a day ago, and what a crash has left.
pub(crate) fn clean_shared(view: &Arc<View>) {
    for name in view.cache.storage().list("") {
        if name.starts_with(HISTORY) && name.ends_with(".tmp") {
            let _ = view.cache.remove(&name);
        }
    }
    let yesterday = view.now() - Duration::from_secs(86_400);
    for scope in [Scope::shared(), Scope::runs()] {
        for files in view.cache.slots(&scope, None) {
            let Some(note) = NoteLock::try_take(view, &files.slot) else { continue };
            remove_expired_files(view, &note, &files, Duration::ZERO);
            let is_missing_or_damaged =
                view.cache.load::<IgnoredAny>(&files.slot.entry()).is_none();
            if note.approval_at(view.now()).is_some_and(|(own, _)| own.has_asker(&view.cache)) {
                continue;
            }
            if is_missing_or_damaged
                || (scope == Scope::shared() && is_note_obsolete(&note, yesterday))
            {
                note.delete();
            }
        }
    }
}

fn is_note_obsolete(note: &Note, now: Timestamp) -> bool {
    has_outlived_input_file(note)
        || (note.kept.is_empty()
            && note.pause.as_ref().is_none_or(|pause| pause.retry_at <= now)
            && (!note.is_kept_long || note.written.wall + LONG_KEEP <= now))
}

/// With a slash at its end, a path names no file, which at these depths would be somebody else's.
fn remove_empty_folders(view: &View, scope: &Scope) {
    for name in view.cache.storage().list(scope.path()) {
        let _ = view.cache.remove(&format!("{}/{name}/", scope.path()));
    }
    let _ = view.cache.remove(&format!("{}/", scope.path()));
}

/// Removes what has expired in a slot, unless somebody is using it.
fn clean_slot(view: &Arc<View>, files: &Files, grace: Duration) {
    let Some(lock) = EntryLock::try_take(view, &files.slot) else { return };
    let records_left = remove_expired_files(view, &lock, files, grace);
    if records_left == 0 && is_obsolete(&lock.entry, view.now(), view.timeout) {
        lock.delete();
    }
}

/// Whether an entry holds nothing that is still of use.
fn is_obsolete(entry: &Entry, now: Timestamp, timeout: Duration) -> bool {
    let has_ended = |end: Option<Timestamp>| end.is_some_and(|end| end <= now);
    let is_kept_long = !entry.session_state.is_empty() || entry.subject_may_change;
    entry.credential.iter().all(|credential| has_ended(credential.expires_at))
        && entry.superseded.iter().all(|old| has_ended(old.expires_at))
        && entry.failure.as_ref().is_none_or(|failure| failure.retry_at <= now)
        && entry.claimed_at.is_none_or(|claimed| claimed + timeout <= now)
        && (!is_kept_long || entry.written.wall + LONG_KEEP <= now)
}

/// Removes a locked slot's temporary files and expired records. Returns how many records are left.
fn remove_expired_files(
    view: &View,
    _: &SlotLock<impl SlotContent>,
    files: &Files,
    grace: Duration,
) -> usize {
    for path in &files.leftovers {
        let _ = view.cache.remove(path);
    }
    let has_expired = |record: Record| {
        let grace = match (record.renewable, record.is_marked_for_revocation) {
            (false, _) => Duration::ZERO,
            (true, true) => RENEWAL_GRACE,
            (true, false) => grace,
        };
        // The wall clock as it is, since a record's times are not moved when that is set back.
        record.expires_at.is_some_and(|end| end + grace <= view.host.now().wall)
    };
    let mut left = files.records.len();
    for id in &files.records {
        // A record that cannot be read is left for a release or a key that can read it.
        if view.cache.record(&files.slot, id).is_some_and(has_expired)
            && view.cache.remove(&files.slot.record(id)).is_ok()
        {
            left -= 1;
        }
    }
    left
}
