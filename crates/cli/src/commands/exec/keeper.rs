//! Obtains what the command is given, and then keeps it alive.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use freshcred_core::engine::{Demand, Engine, Run};
use freshcred_core::{Result, Secret};

use super::as_file::AsFiles;
use super::loan::Loans;
use super::supervisor::Event;
use crate::crew::{Crew, Dismissal};
use crate::envset::{self, EnvSet};

pub(super) type Environment = BTreeMap<String, Secret>;

/// The run, for every thread that works for it, until it ends.
#[derive(Clone)]
pub(super) struct SharedRun(Arc<Mutex<Option<Run>>>);

pub(super) struct Keeper {
    pub(super) engine: Engine,
    pub(super) set: EnvSet,
    pub(super) demand: Demand,
    pub(super) run: SharedRun,
}

pub(super) struct Handle {
    dismissal: Dismissal,
    stopped: Receiver<()>,
}

impl Keeper {
    pub(super) fn start(self, events: Sender<Event>) -> Handle {
        let ((mut crew, dismissal), (running, stopped)) = (Crew::new(), mpsc::channel::<()>());
        thread::spawn(move || {
            let prepared = self.prepare(&mut crew);
            let is_ready = prepared.is_ok();
            if events.send(Event::Prepared(prepared)).is_ok() && is_ready {
                crew.run();
            }
            drop(running);
        });
        Handle { dismissal, stopped }
    }

    fn prepare(self, crew: &mut Crew) -> Result<Environment> {
        let mut files = AsFiles::new(self.engine.clone(), self.set.files, self.run.clone());
        let (variables, contents) = self.engine.output(self.demand, |cx| {
            let resolve =
                |(name, value): (&String, _)| cx.tracking(|cx| envset::resolve(cx, name, value));
            let variables = self.set.variables.iter().map(resolve).collect::<Result<Vec<_>>>()?;
            variables.iter().try_for_each(|(variable, _)| variable.check())?;
            Ok((variables, files.resolve(cx)?))
        })?;
        files.write(contents)?;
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

impl Handle {
    /// Returns whether it stopped within `wait`.
    pub(super) fn stop(self, wait: Duration) -> bool {
        drop(self.dismissal);
        self.stopped.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected)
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
