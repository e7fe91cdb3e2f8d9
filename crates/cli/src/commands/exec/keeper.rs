//! Obtains what the command is given, and then keeps it alive.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use freshcred_core::engine::{Context, Demand, Engine, Run, Served};
use freshcred_core::{Error, Result, Secret, log, os, text};

use super::Event;
use super::loan::Loans;
use crate::alarm::{Alarm, TICK};
use crate::envset::{self, EnvSet};

pub(super) type Environment = BTreeMap<String, Secret>;

/// `None` once the run has ended.
pub(super) type SharedRun = Arc<Mutex<Option<Run>>>;

pub(super) struct Keeper {
    engine: Engine,
    set: EnvSet,
    run: SharedRun,
    loans: Loans,
    /// For `as_file` values: what each file holds, what that was made of, and when to look again.
    written: Environment,
    sources: Vec<Served>,
    alarm: Alarm,
    is_failing: bool,
}

pub(super) struct Handle {
    stop: Sender<()>,
    stopped: Receiver<()>,
}

pub(super) fn with_run<T>(run: &SharedRun, action: impl FnOnce(&mut Option<Run>) -> T) -> T {
    action(&mut run.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Keeper {
    pub(super) fn new(engine: Engine, set: EnvSet, run: SharedRun) -> Self {
        let (alarm, loans) = (Alarm::watching(set.files.values()), Loans::default());
        Self {
            engine,
            set,
            run,
            loans,
            written: Environment::new(),
            sources: Vec::new(),
            alarm,
            is_failing: false,
        }
    }

    pub(super) fn start(mut self, demand: Demand, events: Sender<Event>) -> Handle {
        let ((stop, stopping), (running, stopped)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            let _running: Sender<()> = running;
            let prepared = self.prepare(demand);
            let has_failed = prepared.is_err();
            if events.send(Event::Prepared(prepared)).is_err() || has_failed {
                return;
            }
            let pause = |keeper: &Self| {
                keeper.loans.left().into_iter().chain(keeper.alarm.left()).fold(TICK, Duration::min)
            };
            while stopping.recv_timeout(pause(&self)) == Err(RecvTimeoutError::Timeout) {
                self.loans.tend(&self.engine);
                if self.alarm.is_ringing() {
                    self.update_files();
                }
            }
        });
        Handle { stop, stopped }
    }

    fn prepare(&mut self, demand: Demand) -> Result<Environment> {
        self.alarm.note_files();
        let (variables, files) = self.engine.output(demand, |cx| {
            let mut variables = Vec::new();
            for (name, value) in &self.set.variables {
                let before = cx.served().count();
                let variable = envset::resolve(cx, name, value)?;
                variable.check()?;
                variables.push((variable, cx.served().skip(before).cloned().collect::<Vec<_>>()));
            }
            Ok((variables, self.resolve_files(cx)?))
        })?;
        let mut environment = Environment::new();
        for (variable, sources) in variables {
            sources
                .into_iter()
                .for_each(|served| self.loans.add(&self.engine, &variable.name, served));
            environment.insert(variable.name, variable.value);
        }
        self.write_files(files)?;
        for name in self.written.keys() {
            environment.insert(name.clone(), self.path_of(name)?.to_string_lossy().as_ref().into());
        }
        Ok(environment)
    }

    fn resolve_files(&self, cx: &mut Context) -> Result<(Environment, Vec<Served>)> {
        let before = cx.served().count();
        let contents = self
            .set
            .files
            .iter()
            .map(|(name, value)| Ok((name.clone(), cx.value(value)?)))
            .collect::<Result<_>>()?;
        Ok((contents, cx.served().skip(before).cloned().collect()))
    }

    fn write_files(&mut self, (contents, sources): (Environment, Vec<Served>)) -> Result<()> {
        with_run(&self.run, |run| {
            run.iter_mut().for_each(|run| run.hold(self.loans.served().chain(&sources)))
        });
        for (name, content) in
            contents.iter().filter(|(name, content)| self.written.get(*name) != Some(content))
        {
            let path = self.path_of(name)?;
            os::replace(&path, content.expose().as_bytes())
                .map_err(|error| Error::io("write", &path, &error))?;
        }
        self.alarm.set_for(&sources);
        (self.written, self.sources) = (contents, sources);
        Ok(())
    }

    fn update_files(&mut self) {
        self.alarm.note_files();
        let updated = self
            .engine
            .output(Demand::default(), |cx| self.resolve_files(cx))
            .and_then(|files| self.write_files(files));
        if let Err(error) = &updated {
            self.alarm.retry(self.sources.iter().filter_map(|served| served.expires_at).min());
            if !self.is_failing {
                log::warn(format_args!("cannot update the command's files: {error}"));
            }
        }
        self.is_failing = updated.is_err();
    }

    /// In the run's private folder, which is made on first use and noted before it holds a secret.
    fn path_of(&self, variable: &str) -> Result<PathBuf> {
        with_run(&self.run, |run| {
            let run = run.as_mut().ok_or_else(|| Error::other("the run has ended"))?;
            if run.note().folder.is_none() {
                let unusable = || {
                    Error::other("there is no private folder for `as_file`")
                        .hint("set TMPDIR to a writable folder")
                };
                let base = os::runtime_folders()
                    .into_iter()
                    .find(|base| os::claim_folder(base).is_ok())
                    .ok_or_else(unusable)?;
                let folder = base.join(format!("run-{}", run.id));
                run.update(|note| note.folder = Some(folder.clone()));
                os::create_private_folders(&folder)
                    .map_err(|error| Error::io("create", &folder, &error))?;
            }
            let name = text::escape(variable, |byte| byte.is_ascii_alphanumeric() || byte == b'_');
            Ok(run.note().folder.clone().unwrap_or_default().join(name))
        })
    }
}

impl Handle {
    /// Returns whether it stopped within `wait`.
    pub(super) fn stop(self, wait: Duration) -> bool {
        drop(self.stop);
        self.stopped.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected)
    }
}
