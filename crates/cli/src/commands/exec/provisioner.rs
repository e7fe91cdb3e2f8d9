//! Obtains what the command is given, and then keeps it alive.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use freshcred_core::engine::{Demand, Engine, Force, Run, Served};
use freshcred_core::{Result, Secret, Value};

use super::as_file::AsFiles;
use super::loan::Loans;
use super::supervisor::Event;
use crate::crew::{Crew, Shift};
use crate::envset::{self, EnvSet};
use crate::fileset::{FileSet, Prod, SetKeeper, Supervision, Voice};

pub(super) type Environment = BTreeMap<String, Secret>;

/// The run, for every thread that works for it, until it ends.
#[derive(Clone)]
pub(super) struct SharedRun(Arc<Mutex<Option<Run>>>);

pub(super) struct Keeper {
    pub(super) engine: Engine,
    pub(super) set: EnvSet,
    pub(super) file_sets: Vec<FileSet>,
    pub(super) demand: Demand,
    pub(super) run: SharedRun,
}

/// What a file set has of the run.
struct Line {
    run: SharedRun,
    events: Sender<Event>,
}

impl Keeper {
    pub(super) fn start(self, events: Sender<Event>) -> Shift {
        Crew::start(move |crew| {
            let prepared = self.prepare(crew, &events);
            let is_ready = prepared.is_ok();
            events.send(Event::Prepared(prepared)).is_ok() && is_ready
        })
    }

    fn prepare(self, crew: &mut Crew, events: &Sender<Event>) -> Result<Environment> {
        let mut files = AsFiles::new(self.engine.clone(), self.set.files, self.run.clone());
        let (variables, contents) = self.engine.output(self.demand, |cx| {
            let resolve =
                |(name, value): (&String, _)| cx.tracking(|cx| envset::resolve(cx, name, value));
            let variables = self.set.variables.iter().map(resolve).collect::<Result<Vec<_>>>()?;
            variables.iter().try_for_each(|(variable, _)| variable.check())?;
            // Here too, so that --refresh gives variables and files the same new credential.
            let in_files =
                self.file_sets.iter().flat_map(FileSet::values).flat_map(Value::credentials);
            for definition in in_files.filter(|_| self.demand.force == Force::Replace) {
                cx.credential(definition)?;
            }
            Ok((variables, files.resolve(cx)?))
        })?;
        files.write(contents)?;
        for set in self.file_sets {
            let demand = Demand { force: Force::No, ..self.demand };
            let mut keeper = SetKeeper::new(set, self.engine.clone(), demand, Voice::Quiet);
            keeper.supervise(Line { run: self.run.clone(), events: events.clone() })?;
            crew.add(keeper);
        }
        let (mut environment, mut loans) = (files.paths()?, Loans::new(self.engine));
        for (variable, sources) in variables {
            self.run.with(|run| run.hold("", &sources));
            sources.into_iter().for_each(|served| loans.add(&variable.name, served));
            environment.insert(variable.name, variable.value);
        }
        loans.assign(crew);
        crew.add(files);
        Ok(environment)
    }
}

impl Supervision for Line {
    fn hold(&self, set: &str, sources: &[Served]) {
        self.run.with(|run| run.hold(&format!("files.{set}"), sources));
    }

    fn prod(&self, prod: Prod) {
        let _ = self.events.send(Event::Changed(prod));
    }
}

impl SharedRun {
    pub(super) fn new(run: Run) -> Self {
        Self(Arc::new(Mutex::new(Some(run))))
    }

    /// `None` once the run has ended.
    pub(super) fn with<T>(&self, action: impl FnOnce(&mut Run) -> T) -> Option<T> {
        self.lock().as_mut().map(action)
    }

    pub(super) fn end(&self) {
        self.lock().take();
    }

    fn lock(&self) -> MutexGuard<'_, Option<Run>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
