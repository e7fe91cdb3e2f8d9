//! Waiting for an entry's lock, and writing under it. Only a [`Locked`] can write.

use std::io;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::failure::Setback;
use super::plan::Want;
use super::{Force, Request};
use crate::cache::{Entry, Record, Slot};
use crate::{Digest, Error, Kind, Moment, Result, Timestamp, debug, duration, log};

/// How long a person gets to log in.
pub const PERSON_TIMEOUT: Duration = Duration::from_secs(300);

/// By how much a record may outlast its credential, which saves a renewal a second sync.
const SLACK: Duration = Duration::from_secs(1);

/// What a holder tells its waiters, after its name.
pub(super) const PERSON: &str = "waiting for a person";
pub(super) const PLUGIN: &str = "running a command that may prompt";

/// An entry as it was read under its lock, which is held until this is dropped.
pub(super) struct Locked<'r>(Writer, &'r Request);

/// The part of a [`Locked`] that is lent to a source's context.
pub(super) struct Writer {
    pub(super) entry: Entry,
    engine: super::Engine,
    origin: Moment,
    /// Why the last write failed, until somebody has been told.
    trouble: Option<io::Error>,
}

impl Request {
    /// Takes the lock of a credential's entry, and labels the entry if it is new.
    pub(super) fn lock_entry(&self, want: &Want) -> Result<Locked<'_>> {
        let mut locked = self.lock(&want.identity.slot, &want.definition.name)?;
        (locked.entry.name, locked.entry.source) =
            (want.definition.cache_name(), want.definition.kind.to_owned());
        locked.entry.settings = Some(want.definition.settings.clone());
        // One that a person now asks for again holds nothing back.
        if std::mem::take(&mut locked.entry.asking) && want.demand.force == Force::No {
            let error = Error::login_needed(&want.definition.name, "the last login was abandoned");
            self.note_failure(want, &mut locked, &Setback { error, binding: true });
            // A pause that cannot be noted would begin anew for every caller.
            if !locked.save() {
                locked.entry.failure = None;
            }
        }
        Ok(locked)
    }

    pub(super) fn lock(&self, slot: &Slot, name: &str) -> Result<Locked<'_>> {
        // Going on unstored would send a refused password again, and leave no record of a mint.
        self.engine.cache.storage().ensure_unlocked()?;
        let (mut waited, mut pause) = (Duration::ZERO, Duration::from_millis(1));
        let (mut excused, mut told) = (Duration::ZERO, None);
        loop {
            if let Some(locked) = self.try_lock(slot) {
                return Ok(locked);
            }
            let holder = self.engine.cache.storage().read(&slot.lock()).unwrap_or_default();
            let holder = String::from_utf8_lossy(&holder).trim().to_owned();
            if waited.is_zero() && excused.is_zero() {
                debug!("waiting for process {holder} to finish with `{name}`");
            }
            let excuse = [PERSON, PLUGIN].into_iter().find(|excuse| holder.ends_with(excuse));
            if let Some(excuse) = excuse.filter(|&now| told.replace(now) != Some(now)) {
                if excuse == PERSON && !self.engine.host.can_wait_for_person() {
                    return Err(Error::login_needed(name, "its login is not finished yet"));
                }
                // Whoever waits for this process is waiting for that person too.
                self.describe_locks(Some(excuse));
                if excuse == PERSON {
                    let process = holder.split(',').next().unwrap_or_default();
                    self.engine.host.say(&format!("waiting for the login that `{name}` needs, which process {process} has begun"));
                }
            }
            if waited >= self.engine.timeout() {
                let message = format!(
                    "waited {} for process {holder}, which holds its lock",
                    duration::format(waited + excused)
                );
                return Err(Error::unavailable(message)
                    .about(name)
                    .hint("try again, raise --timeout, or end that process"));
            }
            // The monotonic clock, since a wall clock that is set must not end or stretch a wait.
            let before = self.engine.host.now().boot;
            self.sleep(pause);
            let slept =
                Duration::from_millis((self.engine.host.now().boot - before).unsigned_abs())
                    .max(pause);
            *(if excuse.is_some() && excused < PERSON_TIMEOUT {
                &mut excused
            } else {
                &mut waited
            }) += slept;
            pause = (pause + pause / 2).min(Duration::from_millis(50));
        }
    }

    /// `None` while another process holds it. Where no lock can be had at all, the work goes on
    /// without one: a credential matters more than one mint.
    pub(super) fn try_lock(&self, slot: &Slot) -> Option<Locked<'_>> {
        self.snapshot.take();
        let trouble = match self.engine.cache.storage().try_lock(&slot.lock()) {
            Ok(lock) => {
                let lock = lock?;
                lock.describe(&holder(None));
                self.locks.borrow_mut().push((slot.clone(), lock));
                None
            }
            Err(error) => Some(error),
        };
        let (mut entry, engine) = (self.entry(slot), self.engine.clone());
        // Here, since any write would make a login that was left long ago look recent.
        entry.asking &= self.started < entry.written.wall + PERSON_TIMEOUT;
        Some(Locked(Writer { entry, engine, origin: self.origin, trouble }, self))
    }

    pub(super) fn describe_locks(&self, excuse: Option<&str>) {
        self.locks.borrow().iter().for_each(|(_, lock)| lock.describe(&holder(excuse)));
    }
}

fn holder(excuse: Option<&str>) -> String {
    format!(
        "{} ({}){}",
        std::process::id(),
        log::program(),
        excuse.map(|excuse| format!(", {excuse}")).unwrap_or_default()
    )
}

impl Writer {
    /// Returns whether other processes will see it.
    pub(super) fn save(&mut self) -> bool {
        (self.entry.written, self.entry.boot_id) = (self.moment(), self.engine.host.boot_id());
        // A lost entry is only a miss, unless it keeps something that cannot be had again.
        let saved = self.engine.cache.save(
            &self.entry.slot.entry(),
            &self.entry,
            !self.entry.kept.is_empty(),
        );
        self.note(saved)
    }

    pub(super) fn save_record(&mut self, record: &Record) -> bool {
        let saved = self.engine.cache.save(&self.entry.slot.record(&record.id), record, true);
        self.note(saved)
    }

    /// An expiry counts from the request, which a stall or a sleep may have held up. A record
    /// must err on the other side.
    pub(super) fn at_the_latest(&self, expiry: Option<Timestamp>) -> Option<Timestamp> {
        let elapsed = self.moment().wall.since(self.origin.wall);
        expiry.map(|expiry| expiry + elapsed.saturating_sub(SLACK))
    }

    /// Only for what the issuer has just said, since it may shorten the record's life.
    pub(super) fn note_expiry(&mut self, id: &Digest, expires_at: Option<Timestamp>) {
        let expires_at = self.at_the_latest(expires_at);
        let is_near = |record: &Record| {
            (expires_at..=expires_at.map(|end| end + SLACK)).contains(&record.expires_at)
        };
        let record = self.engine.cache.record(&self.entry.slot, id);
        if let Some(record) = record.filter(|record| !is_near(record)) {
            self.save_record(&Record { expires_at, ..record });
        }
    }

    pub(super) fn extend_record(&mut self, id: &Digest, until: Timestamp) {
        let record = self.engine.cache.record(&self.entry.slot, id);
        if let Some(record) = record.filter(|own| own.expires_at.is_some_and(|end| end < until)) {
            self.save_record(&Record { expires_at: Some(until + SLACK), ..record });
        }
    }

    /// Fails unless there is a lock, and room for a result.
    pub(super) fn ensure_storable(&self) -> Result<()> {
        let (storage, probe) = (self.engine.cache.storage(), self.entry.slot.file("probe.tmp"));
        let probed =
            storage.write(&probe, &[0; 32 << 10], false).and_then(|()| storage.remove(&probe));
        let Some(error) = probed.as_ref().err().or(self.trouble.as_ref()) else { return Ok(()) };
        let message = format!(
            "this needs a secret that works only once, and the result could not be stored: {error}"
        );
        Err(Error::new(Kind::Config, message)
            .hint("make the cache writable, or set FRESHCRED_CACHE_DIR"))
    }

    fn moment(&self) -> Moment {
        self.engine.host.now().steadied(self.origin)
    }

    fn note(&mut self, saved: io::Result<()>) -> bool {
        saved.map_err(|error| self.trouble = Some(error)).is_ok()
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        let Self(writer, request) = self;
        request.locks.borrow_mut().retain(|(slot, _)| *slot != writer.entry.slot);
        if let Some(error) = writer.trouble.take().filter(|_| !request.warned.replace(true)) {
            request.engine.host.say(&format!("warning: cannot use the cache, so nothing is kept: {error}; set FRESHCRED_CACHE_DIR to a writable folder"));
        }
    }
}

impl Deref for Locked<'_> {
    type Target = Writer;

    fn deref(&self) -> &Writer {
        &self.0
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Writer {
        &mut self.0
    }
}
