//! State that a source keeps from one credential to the next, such as a refresh token.

use std::time::Duration;

use super::context::Context;
use super::request::Request;
use crate::cache::{Entry, EntryLock, Link, Record};
use crate::{Digest, Error, Fields, Result, Revocation, Timestamp};

/// In a session's state: the id of the record that ends the session.
const RECORD: &str = "record";

/// How long the record of an earlier session is kept. By then its issuer has dropped it as unused.
const IDLE_LIMIT: Duration = Duration::from_secs(183 * 86_400);

/// Reads and writes a credential's session. It holds that entry's lock, and writes at once.
pub struct Session<'a> {
    request: &'a Request,
    lock: &'a mut EntryLock,
    ancestors: Vec<Link>,
    has_asked_person: bool,
}

impl Context<'_> {
    /// The session of the credential that is being obtained, renewed or checked. Fails for one
    /// that is not stored, since that has no entry to keep anything in.
    pub fn session(&mut self) -> Result<Session<'_>> {
        let (request, ancestors, has_asked_person) =
            (self.request, self.ancestors(), self.has_asked_person);
        match &mut self.lock {
            Some(lock) => Ok(Session { request, lock, ancestors, has_asked_person }),
            None => Err(Error::other("it is not stored, so it can keep no session")),
        }
    }

    /// Runs `work` under the lock of a parent that was served here, so that [`Self::session`] is
    /// that parent's. This lets many credentials share one refresh token.
    ///
    /// The session may have ended since the parent was served, or be somebody else's by now.
    pub fn with_session_of<T>(
        &mut self,
        parent: &Link,
        work: impl FnOnce(&mut Context) -> Result<T>,
    ) -> Result<T> {
        let mut lock = self.request.lock(&parent.slot, &parent.name)?;
        let mut inner = Context {
            name: self.name.clone(),
            chain: self.chain.clone(),
            is_output: false,
            lock: Some(&mut lock),
            guard: self.guard.clone(),
            has_new_parent: self.has_new_parent,
            ..Context::for_output(self.request, self.demand)
        };
        let outcome = work(&mut inner);
        self.used.append(&mut inner.used);
        if inner.has_asked_person {
            self.has_asked_person = true;
            lock.entry.is_asking_person = false;
            lock.save();
        }
        outcome
    }
}

impl Session<'_> {
    /// What was last saved.
    pub fn state(&self) -> Fields {
        self.lock.entry.session_state.clone()
    }

    /// Fails unless a result could be saved. Call it before using up anything that works only once.
    pub fn ensure_storable(&self) -> Result<()> {
        self.lock.ensure_storable()
    }

    /// Replaces the state. Any record of the session stays.
    pub fn save(&mut self, state: Fields) {
        // Somebody else may have logged in. The old credential goes in the same write, so that the
        // entry never has one person's credential and another's session.
        if self.has_asked_person {
            self.lock.entry.supersede(self.request.now());
        }
        self.lock.entry.session_state = state;
        self.lock.save();
    }

    /// Replaces the state, and the record of how to revoke it. `login` names one login, and stays
    /// the same when its secrets rotate.
    pub fn save_revocable(
        &mut self,
        login: &str,
        state: Fields,
        revocation: Option<Revocation>,
        expires_at: Option<Timestamp>,
    ) {
        let id = Digest::of(&[login]);
        let is_new_login = record_of(&self.lock.entry).as_ref() != Some(&id);
        self.save(state.with(RECORD, id.as_str()));
        if is_new_login {
            self.expire_earlier_records();
        }
        if let Some(revocation) = revocation {
            let record = Record::new(id, &self.lock.entry.name, revocation);
            self.lock.save_record(&Record {
                expires_at,
                ancestors: self.ancestors.clone(),
                ..record
            });
        }
    }

    /// Drops the state and its record, since the issuer says that the session has ended.
    pub fn mark_dead(&mut self) {
        let record = record_of(&self.lock.entry);
        self.save(Fields::default());
        if let Some(id) = record {
            let _ = self.request.engine.cache.remove(&self.lock.entry.slot.record(&id));
        }
    }

    /// Gives an end to the records of earlier logins, so that they do not pile up.
    fn expire_earlier_records(&mut self) {
        for record in self.request.engine.cache.records(&self.lock.files()) {
            if record.expires_at.is_none() {
                let expires_at = Some(self.request.now() + IDLE_LIMIT);
                self.lock.save_record(&Record { expires_at, ..record });
            }
        }
    }
}

/// The id of the record that ends an entry's session.
pub(crate) fn record_of(entry: &Entry) -> Option<Digest> {
    Digest::parse(entry.session_state.expose(RECORD))
}
