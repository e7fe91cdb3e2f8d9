//! Obtains what the command is given, and then keeps it alive.

use std::sync::mpsc::Sender;

use freshcred_core::engine::{Engine, Served};
use freshcred_core::{Demand, Force, Result, Value};

use super::as_file::AsFiles;
use super::exported;
use super::shared_run::{Environment, SharedRun};
use super::supervisor::Event;
use crate::keepalive::fileset::{FileSet, Notify, Supervision, Syncer, Verbosity};
use crate::keepalive::{EnvSet, Scheduler, SchedulerHandle, envset};

pub(super) struct Provisioner {
    pub(super) engine: Engine,
    pub(super) set: EnvSet,
    pub(super) file_sets: Vec<FileSet>,
    pub(super) demand: Demand,
    pub(super) run: SharedRun,
}

/// Lets a file set hold credentials for the run, and notify its command.
struct RunSupervision {
    run: SharedRun,
    events: Sender<Event>,
}

impl Provisioner {
    pub(super) fn start(self, events: Sender<Event>) -> SchedulerHandle {
        Scheduler::start(move |scheduler| {
            let prepared = self.prepare(scheduler, &events);
            let is_ready = prepared.is_ok();
            events.send(Event::Prepared(prepared)).is_ok() && is_ready
        })
    }

    fn prepare(self, scheduler: &mut Scheduler, events: &Sender<Event>) -> Result<Environment> {
        let mut files = AsFiles::new(self.engine.clone(), self.set.files, self.run.clone());
        let (variables, contents) = self.engine.output(self.demand, |cx| {
            let resolve =
                |(name, value): (&String, _)| cx.tracking(|cx| envset::resolve(cx, name, value));
            let variables = self.set.variables.iter().map(resolve).collect::<Result<Vec<_>>>()?;
            variables.iter().try_for_each(|(variable, _)| variable.check())?;
            // Here too, so that --refresh gives variables and files the same new credential.
            if self.demand.force == Force::Replace {
                let values = self.file_sets.iter().flat_map(FileSet::values);
                for definition in values.flat_map(Value::credentials) {
                    cx.credential(definition)?;
                }
            }
            Ok((variables, files.resolve(cx)?))
        })?;
        files.write(contents)?;
        for set in self.file_sets {
            let demand = Demand { force: Force::No, ..self.demand };
            let mut syncer = Syncer::new(set, self.engine.clone(), demand, Verbosity::Quiet);
            syncer.supervise(RunSupervision { run: self.run.clone(), events: events.clone() })?;
            scheduler.add(syncer);
        }
        let (mut environment, mut exported) = (files.paths()?, Vec::new());
        for (variable, sources) in variables {
            self.run.with(|run| run.hold(&format!("env.{}", variable.name), &sources));
            for served in sources {
                exported::add(&mut exported, &self.engine, &variable.name, served);
            }
            environment.insert(variable.name, variable.value);
        }
        for credential in exported {
            scheduler.add(credential);
        }
        scheduler.add(files);
        Ok(environment)
    }
}

impl Supervision for RunSupervision {
    fn hold(&self, set: &str, sources: &[Served]) {
        self.run.with(|run| run.hold(&format!("files.{set}"), sources));
    }

    fn notify(&self, notify: Notify) {
        let _ = self.events.send(Event::Changed(notify));
    }
}
