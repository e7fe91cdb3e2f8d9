//! For sources whose login outlives each credential, and for secrets that work only once.

use std::time::Duration;

use super::locking::Writer;
use super::{Context, Demand, Force, Request};
use crate::cache::{Entry, Files, Record};
use crate::{Digest, Fields, Result, Revocation, Secret, Storing, Timestamp, Value};

/// Among an entry's kept fields, the id of the record that ends them.
const RECORD: &str = "record";

/// By then an issuer has dropped a session that nobody uses, so its record can go.
const IDLE_LIMIT: Duration = Duration::from_secs(183 * 86_400);

impl Context<'_> {
    /// Whether a person has asked to log in afresh, perhaps as somebody else.
    pub fn wants_new_login(&self) -> bool {
        self.request.wants_new_login(self.demand)
    }

    /// As [`Self::keep`], with a record of how to revoke what is kept. Each `session` has one
    /// record, which follows its rotations.
    pub fn keep_session(
        &mut self,
        session: &str,
        kept: Fields,
        revocation: Option<Revocation>,
        expires_at: Option<Timestamp>,
    ) {
        let (id, request, ancestors) = (Digest::of(&[session]), self.request, self.ancestors());
        let is_new = self.kept().expose(RECORD) != id.as_str();
        self.keep(kept.with(RECORD, id.as_str()));
        let Some(writer) = &mut self.writer else { return };
        if is_new {
            request.date_records(writer);
        }
        if let Some(revocation) = revocation {
            let name = writer.entry.name.clone();
            writer.save_record(&Record {
                id,
                name,
                revocation,
                expires_at,
                renewable: false,
                ancestors,
                dies_with: None,
                doomed: false,
            });
        }
    }

    /// Drops what is kept, and its record, once the issuer has called it dead.
    pub fn bury_session(&mut self) {
        let record = self
            .writer
            .as_ref()
            .and_then(|writer| Some(writer.entry.slot.record(&session_record(&writer.entry)?)));
        self.keep(Fields::default());
        record.iter().for_each(|path| drop(self.request.engine.cache.remove(path)));
    }

    /// A token that its receiver accepts only once. A minted one is taken out of the cache, so
    /// that the next use gets another.
    pub fn single_use(&mut self, value: &Value) -> Result<Secret> {
        let definition = match value {
            Value::Credential { definition, .. }
                if definition.source.storing() == Storing::Minted =>
            {
                definition
            }
            _ => return self.token(value),
        };
        // Another process may take it first. With no usable cache it is never there to be taken.
        for _ in 0..8 {
            self.used.retain(|served| served.definition.name != definition.name);
            let Some(link) = self.credential(definition)?.link else { break };
            let mut parent = self.request.lock(&link.slot, &link.name)?;
            if parent.entry.holds(&link.id) {
                parent.entry.retire(self.now());
                parent.save();
                break;
            }
        }
        self.token(value)
    }
}

impl Request {
    pub(super) fn wants_new_login(&self, demand: Demand) -> bool {
        demand.new_login
            && demand.force == Force::Replace
            && !self.is_worker
            && self.engine.host.has_person()
    }

    /// Gives the records of earlier sessions an end, so that they do not pile up.
    fn date_records(&self, writer: &mut Writer) {
        let (cache, slot) = (&self.engine.cache, writer.entry.slot.clone());
        let listing = Files::group(slot.folder(), cache.storage().list(slot.folder()));
        let ids = listing.iter().filter(|files| files.slot == slot).flat_map(|own| &own.records);
        for record in ids.filter_map(|id| cache.record(&slot, id)) {
            if record.expires_at.is_none() {
                writer.save_record(&Record { expires_at: Some(self.now() + IDLE_LIMIT), ..record });
            }
        }
    }
}

/// The record of the session that an entry's credential comes from.
pub(super) fn session_record(entry: &Entry) -> Option<Digest> {
    Digest::parse(entry.kept.expose(RECORD))
}
