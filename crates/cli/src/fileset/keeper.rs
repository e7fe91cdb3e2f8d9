//! One sync of one set: write, notify, verify. `sync`, `sync --watch` and `exec` all do just this,
//! so renewal cannot depend on who is told.

use std::fmt::Display;
use std::fs;
use std::sync::mpsc::Sender;

use freshcred_core::engine::{Demand, Engine, Served};
use freshcred_core::{Error, Kind, Result, Timestamp, debug, log};
use freshcred_net::pem::{self, Certificate};

use super::folder::Folder;
use super::notify::{OWED, OnChange, Prod};
use super::{FileSet, Health, Ledger, verify};
use crate::alarm::Alarm;
use crate::crew::Chore;

pub(crate) struct SetKeeper {
    set: FileSet,
    engine: Engine,
    demand: Demand,
    voice: Voice,
    ledger: Ledger,
    alarm: Alarm,
    /// The credentials in the files.
    sources: Vec<Served>,
    supervision: Option<(Box<dyn Supervision>, Option<String>)>,
    /// Dropped once the files have been tried for the first time.
    starting: Option<Sender<()>>,
    /// What was wrong after the last sync, so that each thing is logged once.
    complaint: Option<String>,
    is_watching: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Voice {
    /// Only what goes wrong.
    Quiet,
    /// One line for each event.
    Journal,
}

/// The `exec` that a set is kept for.
pub(crate) trait Supervision: Send {
    fn hold(&self, set: &str, sources: &[Served]);
    fn prod(&self, prod: Prod);
}

impl SetKeeper {
    pub(crate) fn new(set: FileSet, engine: Engine, demand: Demand, voice: Voice) -> Self {
        let mut alarm = Alarm::watching(set.values());
        alarm.set(Some(engine.now()));
        let (ledger, sources) = (Ledger::of(&set.dir), Vec::new());
        let (supervision, starting, complaint) = (None, None, None);
        Self {
            set,
            engine,
            demand,
            voice,
            ledger,
            alarm,
            sources,
            supervision,
            starting,
            complaint,
            is_watching: false,
        }
    }

    pub(crate) fn announcing(self, starting: Sender<()>) -> Self {
        Self { starting: Some(starting), ..self }
    }

    /// Writes the files for a command that is about to start, and so needs no telling.
    pub(crate) fn supervise(&mut self, supervision: impl Supervision + 'static) -> Result<()> {
        let is_first = self.folder().generation().is_none();
        self.write_only()?;
        supervision.hold(&self.set.name, &self.sources);
        let generation = self.folder().generation();
        self.supervision = Some((Box::new(supervision), generation.clone()));
        self.demand = Demand { min_ttl: self.demand.min_ttl, ..Demand::default() };
        // Nobody else can have had older files either.
        if let Some(lock) = self.ledger.try_lock_hooks()?.filter(|_| is_first) {
            self.ledger.update_told(&lock, |told| told.generation = generation)?;
        }
        self.schedule(
            matches!(self.set.on_change, OnChange::None | OnChange::Supervised(_))
                || !self.is_owed(),
        );
        Ok(())
    }

    /// Any notification stays owed.
    pub(crate) fn write_only(&mut self) -> Result<()> {
        let mut health = self.ledger.health().unwrap_or_default();
        let outcome = self.write(&mut health);
        self.conclude(health, outcome)
    }

    pub(crate) fn sync(&mut self) -> Result<()> {
        let mut health = self.ledger.health().unwrap_or_default();
        // A server can be stale, or a notification owed, while newer files cannot be had.
        let written = self.write(&mut health);
        let (told, verified) = (self.notify(), self.verify(&mut health));
        // Another sync may have left its notification to this one, while `on_stale` had the lock.
        let outcome = written.and(told.and_then(|()| self.notify())).and(verified);
        self.conclude(health, outcome)
    }

    fn write(&mut self, health: &mut Health) -> Result<()> {
        let _starting = self.starting.take();
        self.alarm.note_files();
        let lock = self.ledger.lock_files(self.engine.timeout())?;
        let (files, sources) =
            self.engine.output(self.demand, |cx| cx.tracking(|cx| self.set.resolve(cx)))?;
        let contents = files.iter().map(|(name, file)| (name.as_str(), file.content.expose()));
        let leaves = pem::leaves(contents)?;
        // A credential's source has judged its certificate already, allowing for its issuer's clock.
        if sources.is_empty() {
            let newest = leaves.iter().max_by_key(|leaf| leaf.expires_at);
            newest.map_or(Ok(()), |leaf| leaf.ensure_current(self.engine.now()))?;
        }
        self.supervision.iter().for_each(|(run, _)| run.hold(&self.set.name, &sources));
        let is_new = self.folder().publish(&lock, &files)?;

        let ends = sources.iter().filter_map(Served::stated_expiry);
        health.expires_at = ends.chain(leaves.iter().map(|leaf| leaf.expires_at)).min();
        self.sources = sources;
        if is_new {
            let until = health.expires_at.map(|end| format!(", valid until {end}"));
            self.event(format_args!(
                "wrote {}{}",
                self.set.dir.display(),
                until.unwrap_or_default()
            ));
        }
        Ok(())
    }

    fn notify(&mut self) -> Result<()> {
        let generation = self.folder().generation();
        if let (OnChange::Supervised(prod), Some((run, told))) =
            (&self.set.on_change, &mut self.supervision)
            && std::mem::replace(told, generation.clone()) != generation
        {
            run.prod(*prod);
        }
        // Whoever holds the lock looks again after letting it go, so nobody need wait for it.
        while self.is_owed() {
            let Some(lock) = self.ledger.try_lock_hooks()? else { break };
            let generation = self.folder().generation();
            if self.is_owed() {
                let done = self.set.notify(self.engine.timeout())?;
                self.ledger.update_told(&lock, |told| told.generation = generation)?;
                done.iter().for_each(|done| self.event(done));
            }
        }
        Ok(())
    }

    fn is_owed(&self) -> bool {
        self.folder().generation().is_some_and(|now| self.ledger.told().generation != Some(now))
    }

    fn verify(&self, health: &mut Health) -> Result<()> {
        let (set, folder) = (&self.set, self.folder());
        if set.verify.is_empty() || folder.generation().is_none() {
            health.stale.clear();
            return Ok(());
        }
        let Some(leaf) = leaves_on_disk(set).into_iter().next() else {
            return Err(Error::config("it has `verify`, but none of its files is a certificate")
                .hint("add the certificate to `content`, or remove `verify`"));
        };
        let handshakes: Vec<_> = self.engine.output(Demand::default(), |cx| {
            set.verify.iter().map(|endpoint| endpoint.prepare(cx)).collect()
        })?;
        // From disk each time, since another sync may move the server on meanwhile.
        let current = || leaves_on_disk(set);
        // Newer inputs are not kept waiting. The sync that takes them up verifies too.
        let (alarm, is_watching) = (&self.alarm, self.is_watching);
        let is_overtaken = || is_watching && alarm.has_new_input();
        let check = || verify::stale(&handshakes, current, set.verify_timeout, is_overtaken);
        let (mut stale, mut note) = (check(), String::new());
        match if is_overtaken() { Ok(false) } else { self.remedy(&leaf, &stale) } {
            Ok(true) => stale = check(),
            Ok(false) => {}
            Err(error) => note = format!("; `on_stale` failed: {}", error.message),
        }
        health.stale = stale.iter().map(|one| one.label.clone()).collect();
        if stale.is_empty() {
            return Ok(());
        }
        let findings: Vec<_> =
            stale.iter().map(|one| format!("{} {}", one.label, one.finding)).collect();
        Err(Error::other(findings.join("; ") + &note)
            .hint("reload or restart that server; `on_stale` can do so by itself"))
    }

    /// Returns whether `on_stale` ran. It is noted first: a restart that fails must not loop.
    fn remedy(&self, leaf: &Certificate, stale: &[verify::Stale]) -> Result<bool> {
        let Some(hook) = self.set.on_stale.as_ref().filter(|_| !stale.is_empty()) else {
            return Ok(false);
        };
        let Some(lock) = self.ledger.try_lock_hooks()? else { return Ok(false) };
        let certificate = Some(format!("{} {}", leaf.serial, leaf.expires_at));
        if self.ledger.told().remedied == certificate {
            return Ok(false);
        }
        self.ledger.update_told(&lock, |told| told.remedied = certificate)?;
        let addresses: Vec<_> =
            stale.iter().filter_map(|one| one.label.split(' ').next()).collect();
        let done = self.set.run(hook, &addresses, self.engine.timeout())?;
        self.event(format_args!("{done} for {}", addresses.join(", ")));
        Ok(true)
    }

    /// A renewal that fails is no error while the files are valid, but somebody must hear of it.
    fn conclude(&mut self, health: Health, outcome: Result<()>) -> Result<()> {
        let trouble = || self.sources.iter().find_map(|served| self.engine.trouble(served));
        let error = outcome.clone().err().or_else(trouble);
        // A hook's failure stands until it has succeeded, whoever syncs meanwhile.
        let standing = health.error.clone().filter(|last| last.message.starts_with(OWED));
        let standing = standing.filter(|_| self.is_owed());
        let noted =
            self.ledger.note_health(&Health { error: error.clone().or(standing), ..health });
        let complaint = error.as_ref().map(ToString::to_string);
        if std::mem::replace(&mut self.complaint, complaint) != self.complaint {
            match (&error, &outcome) {
                (None, _) => self.event("all is well again"),
                (Some(error), Ok(())) => {
                    log::warn(self.about(error.clone().context("cannot renew")))
                }
                (Some(_), Err(_)) => {}
            }
        }
        outcome.and(noted).map_err(|error| self.about(error))
    }

    fn schedule(&mut self, is_well: bool) {
        if is_well {
            self.alarm.set_for(&self.sources);
        } else {
            self.alarm.retry(self.next_end());
        }
        self.alarm.ring_within(self.set.poll_every);
    }

    /// Retries must not put off a renewal, let alone outlast the credential.
    fn next_end(&self) -> Option<Timestamp> {
        self.sources.iter().filter_map(|served| served.expires_at).min()
    }

    fn about(&self, error: Error) -> Error {
        let message = format!("file set `{}`: {error}", self.set.name);
        let kind = if error.kind == Kind::Absent { Kind::Config } else { error.kind };
        Error { message, kind, credential: None, ..error }
    }

    fn event(&self, event: impl Display) {
        match self.voice {
            Voice::Journal => log::say(format_args!("file set `{}`: {event}", self.set.name)),
            Voice::Quiet => debug!("file set `{}`: {event}", self.set.name),
        }
    }

    fn folder(&self) -> Folder<'_> {
        Folder(&self.set.dir)
    }
}

impl Chore for SetKeeper {
    fn alarm(&self) -> &Alarm {
        &self.alarm
    }

    fn work(&mut self) {
        self.is_watching = true;
        let known = self.complaint.clone();
        let outcome = self.sync();
        if let Some(error) = outcome.as_ref().err().filter(|_| self.complaint != known) {
            let hint = error.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
            log::warn(format_args!("{error}{hint}"));
        }
        self.schedule(outcome.is_ok());
    }
}

fn leaves_on_disk(set: &FileSet) -> Vec<Certificate> {
    let generation = set.dir.join(Folder(&set.dir).generation().unwrap_or_default());
    let read = |name| Some((name, fs::read_to_string(generation.join(name)).ok()?));
    let files: Vec<_> = set.content.keys().filter_map(read).collect();
    pem::leaves(files.iter().map(|(name, text)| (name.as_str(), text.as_str()))).unwrap_or_default()
}
