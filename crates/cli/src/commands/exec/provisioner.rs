//! Obtains what the command is given, and then keeps it alive.

use std::collections::BTreeSet;
use std::sync::mpsc::Sender;

use freshcred_core::engine::{Engine, Served};
use freshcred_core::{Demand, Error, Force, Result, Value, log};

use super::as_file::AsFiles;
use super::exported;
use super::shared_run::{Environment, SharedRun};
use super::supervisor::Event;
use crate::keepalive::fileset::{FileSet, Notify, Supervision, Syncer, Verbosity};
use crate::keepalive::{EnvSet, Scheduler, SchedulerHandle, TotalSize, envset};

/// Names the command's variables among the parts of a run that hold credentials.
const VARIABLES: &str = "env";

pub(super) struct Provisioner {
    pub(super) set: EnvSet,
    pub(super) file_sets: Vec<FileSet>,
    pub(super) demand: Demand,
    pub(super) run: SharedRun,
}

/// Lets a file set hold credentials for the run, and notify its command.
struct RunSupervision {
    run: SharedRun,
    holder: String,
    events: Sender<Event>,
}

impl Provisioner {
    pub(super) fn start(self, events: Sender<Event>) -> Result<SchedulerHandle> {
        Scheduler::start(move |scheduler| {
            let prepared = self.prepare(scheduler, &events);
            let is_ready = prepared.is_ok();
            events.send(Event::Prepared(prepared)).is_ok() && is_ready
        })
    }

    fn prepare(mut self, scheduler: &mut Scheduler, events: &Sender<Event>) -> Result<Environment> {
        let (engine, files_engine) = (self.engine(VARIABLES)?, self.engine(AsFiles::HOLDER)?);
        let mut files = AsFiles::new(files_engine, self.set.files.clone(), self.run.clone());
        let (variables, contents) = engine.output(self.demand, |cx| {
            cx.prepare(self.set.variables.values().chain(self.set.files.values()));
            let mut total = TotalSize::default();
            let resolve = |(name, value): (&String, _)| {
                cx.tracking(|cx| envset::resolve(cx, name, value, &mut total))
            };
            let variables = self.set.variables.iter().map(resolve).collect::<Result<Vec<_>>>()?;
            // Here too, so that --refresh gives variables and files the same new credential.
            if self.demand.force == Force::Replace {
                let values = self.file_sets.iter().flat_map(FileSet::values);
                for definition in values.flat_map(Value::credentials) {
                    cx.credential(definition)?;
                }
            }
            Ok((variables, files.resolve(cx)?))
        })?;
        let in_variables: Vec<Served> =
            variables.iter().flat_map(|(_, sources)| sources).cloned().collect();
        if engine.scope.is_private() {
            warn_of_borrowed(in_variables.iter().chain(&contents.1));
        }
        files.write(contents)?;
        for set in std::mem::take(&mut self.file_sets) {
            let holder = format!("files.{}", set.name);
            let demand = Demand { force: Force::No, ..self.demand };
            let mut syncer = Syncer::new(set, self.engine(&holder)?, demand, Verbosity::Quiet);
            syncer.supervise(RunSupervision {
                run: self.run.clone(),
                holder,
                events: events.clone(),
            })?;
            scheduler.add(syncer);
        }
        self.run.with(|run| {
            run.hold_only(VARIABLES, &in_variables);
            let links = in_variables.iter().filter_map(|served| served.link.as_ref());
            run.update(|note| note.exported = links.map(|link| link.id.clone()).collect());
        });
        let (mut environment, mut exported) = (files.paths()?, Vec::new());
        for (variable, sources) in variables {
            for served in sources {
                exported::add(&mut exported, &engine, &variable.name, served);
            }
            environment.insert(variable.name, variable.value.expose().into());
        }
        for credential in exported {
            scheduler.add(credential);
        }
        scheduler.add(files);
        Ok(environment)
    }

    fn engine(&self, holder: &str) -> Result<Engine> {
        self.run.with(|run| run.engine_for(holder)).ok_or_else(|| Error::other("the run has ended"))
    }
}

/// A person's own login is in the default scope, so the end of a private one does not touch it.
fn warn_of_borrowed<'s>(served: impl Iterator<Item = &'s Served>) {
    let borrowed = served.filter(|one| one.definition.source.storing().is_in_default_scope());
    for name in borrowed.map(|one| &one.definition.name).collect::<BTreeSet<_>>() {
        log::warn(format_args!(
            "the command gets your own login `{name}`, which --revoke does not end; `freshcred logout {name}` does"
        ));
    }
}

impl Supervision for RunSupervision {
    fn hold(&self, sources: &[Served]) {
        self.run.with(|run| run.hold_only(&self.holder, sources));
    }

    fn notify(&self, notify: Notify) {
        let _ = self.events.send(Event::Changed(notify));
    }
}
