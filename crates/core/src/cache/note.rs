//! What all scopes share: pauses, used codes, approvals, and secrets that are obtained only once.
//!
//! A note's file is named like an entry's, and its fields keep the names under which the first
//! release stored them in one.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::documents::{Cache, Document, SlotContent};
use super::entry::{Failure, Setback};
use super::lock::SlotLock;
use super::runs::RunNote;
use super::slot::{Scope, Slot};
use crate::{Digest, Fields, Moment, Timestamp};

/// A note as it was read under its lock.
pub(crate) type NoteLock = SlotLock<Note>;

/// What a note is about. Each topic has a folder in the shared scope.
#[derive(Clone, Copy)]
pub(crate) enum Topic {
    /// A password that was refused.
    Refusal,
    /// The password that last worked for an account.
    Accepted,
    /// An issuer that does not answer.
    Outage,
    /// An attempt that has failed, and is too costly to repeat soon.
    Backoff,
    /// The one-time codes of one device.
    Codes,
    /// A secret that cannot be obtained a second time.
    Remembered,
    /// A request for a person's approval, and the answer.
    Approval,
}

/// One note. Its [`Topic`] decides which fields are used.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Note {
    slot: Slot,
    pub(super) written: Moment,
    boot_id: String,
    /// The failure that has begun a pause.
    #[serde(rename = "failure")]
    pub(crate) pause: Option<Failure>,
    /// A short digest of the password that last worked.
    #[serde(rename = "subject")]
    pub(crate) accepted: Option<String>,
    /// `prune` keeps it for more than a year after its last write.
    #[serde(rename = "switches")]
    pub(crate) is_kept_long: bool,
    pub(crate) kept: Kept,
    /// The scopes that use the remembered secret. It is removed with the last of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) used_by: Vec<Scope>,
    /// The file that the remembered secret came from, and that file's digest. The secret is also
    /// kept for as long as the file is unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) input_file: Option<(PathBuf, Digest)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<Approval>,
}

/// A request for a person's approval.
#[derive(Clone, Serialize, Deserialize)]
pub struct Approval {
    pub name: String,
    /// The program or the borrower that has asked, in words.
    pub asker: String,
    /// The scope of the run whose borrower has asked. The answer then holds for that run alone.
    pub lender: Option<Scope>,
    /// For how long the credential is served after a yes.
    pub span: Duration,
    /// `None` until the person has answered.
    pub(crate) is_approved: Option<bool>,
    /// For how long after its last write this note counts.
    pub(crate) lasts: Duration,
}

impl Approval {
    /// False once the run that has asked has ended.
    pub(crate) fn has_asker(&self, cache: &Cache) -> bool {
        let is_running = |scope: &Scope| RunNote::live(cache).iter().any(|run| run.scope == *scope);
        self.lender.as_ref().is_none_or(is_running)
    }
}

impl Note {
    /// Its approval, with the time at which that ends, unless it has ended by `now`.
    pub(crate) fn approval_at(&self, now: Timestamp) -> Option<(&Approval, Timestamp)> {
        let approval = self.approval.as_ref()?;
        Some((approval, self.written.wall + approval.lasts)).filter(|(_, end)| now < *end)
    }
}

/// The part of a note that is encrypted, and does not expire.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Kept {
    /// Short digests of the last codes that were sent, the newest first, with spaces between them.
    #[serde(rename = "sent", default, skip_serializing_if = "String::is_empty")]
    pub(crate) codes: String,
    /// The remembered secret.
    #[serde(flatten)]
    pub(crate) secret: Fields,
}

impl Topic {
    /// The place of the note that is named by the digest of `parts`.
    pub(crate) fn slot(self, parts: &[&str]) -> Slot {
        Scope::shared().slot(self.folder(), &Digest::of(parts))
    }

    pub(crate) fn folder(self) -> &'static str {
        match self {
            Self::Refusal => "refused",
            Self::Accepted => "accepted",
            Self::Outage => "outage",
            Self::Backoff => "paused",
            Self::Codes => "codes",
            Self::Remembered => "remembered",
            Self::Approval => "approvals",
        }
    }
}

impl Kept {
    pub(super) fn is_empty(&self) -> bool {
        self.codes.is_empty() && self.secret.is_empty()
    }
}

impl Document for Note {
    fn has_standing_secret(&self) -> bool {
        !self.kept.is_empty()
    }
}

impl SlotContent for Note {
    fn empty(slot: &Slot) -> Self {
        Self { slot: slot.clone(), ..Self::default() }
    }

    fn slot(&self) -> &Slot {
        &self.slot
    }

    fn is_irreplaceable(&self) -> bool {
        !self.kept.is_empty()
    }

    fn set_written(&mut self, now: Moment, boot_id: String) {
        (self.written, self.boot_id) = (now, boot_id);
    }

    fn rebase(&mut self, now: Moment, boot_id: impl FnOnce() -> String) {
        let setback = Setback::since(self.written, now, || boot_id() == self.boot_id);
        setback.move_failure(&mut self.pause);
        setback.move_event(&mut self.written.wall);
    }
}

impl Deref for NoteLock {
    type Target = Note;

    fn deref(&self) -> &Note {
        &self.entry
    }
}

impl DerefMut for NoteLock {
    fn deref_mut(&mut self) -> &mut Note {
        &mut self.entry
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_releases_fields_are_read_and_still_written() {
        let kinds =
            [(json!({ "sent": "6296 e235" }), "6296 e235", ""), (json!({ "key": "k" }), "", "k")];
        for (kept, codes, key) in kinds {
            let stored = json!({ "held": null, "subject": "3323", "switches": true, "kept": kept });
            let note: Note = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!((&*note.kept.codes, note.kept.secret.expose("key")), (codes, key));
            assert_eq!(note.accepted.as_deref(), Some("3323"));
            assert!(note.is_kept_long && note.has_standing_secret());
            let written = serde_json::to_value(note).unwrap();
            for name in ["subject", "switches", "kept"] {
                assert_eq!(written[name], stored[name]);
            }
        }
    }
}
