//! The command of a run, as a child process. Only the thread that reaps it signals it, so a signal
//! can never reach another process that has taken its id.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::process::{Child, Command};
use std::time::Instant;

use super::{Caught, Process, SIGNAL_GRACE, Signal, sandbox};

/// How a process has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    Signal(Signal),
}

/// What the system tells a process that supervises a command.
#[derive(Clone, Copy, Debug)]
pub enum Notice {
    /// A signal has come just now.
    Signal(Signal),
    /// The same signal a moment later, when it is known whether the command has had it too.
    Caught(Caught),
    /// [`Supervised::poll`] may have news.
    ChildChanged,
}

pub struct Supervised {
    child: Child,
    started: Instant,
    exit: Option<Exit>,
    /// The descendants that are waited for, once the command has been told to stop.
    stopping: Vec<Descendant>,
    /// Tells from a descendant's arguments that it is left alone.
    is_spared: fn(&[String]) -> bool,
    /// The child is bubblewrap, which passes no signal on.
    pub is_sandbox: bool,
}

struct Descendant {
    process: Process,
    /// `None` once it has been told to stop.
    parent: Option<Process>,
}

impl Exit {
    /// The code that passes this end on to the caller.
    pub fn code(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => signal.exit_code(),
        }
    }
}

impl Supervised {
    /// Starts the command. `on_change` stands in for SIGCHLD on a system that has none.
    pub fn spawn(
        command: &mut Command,
        is_spared: fn(&[String]) -> bool,
        on_change: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        let child = super::watch_child(command, on_change)?;
        Ok(Self {
            child,
            started: Instant::now(),
            exit: None,
            stopping: Vec::new(),
            is_spared,
            is_sandbox: false,
        })
    }

    pub fn process(&self) -> Option<Process> {
        Process::find(self.child.id())
    }

    /// Sends a signal to the command alone.
    pub fn signal(&self, signal: Signal) {
        let _ = match self.first_in_sandbox() {
            _ if self.exit.is_some() => return,
            Some(first) if signal != Signal::KILL => signal.send(first.id),
            // The sandbox is still being made.
            None if self.is_sandbox && signal.is_fatal() => Signal::KILL.send(self.child.id()),
            _ => signal.send(self.child.id()),
        };
    }

    /// Sends a signal that this process has caught, unless the command has had it.
    pub fn pass_on(&self, caught: Caught) {
        let first = self.first_in_sandbox();
        if caught.signal == Signal::SUSPEND && first.is_some_and(is_soon_suspended) {
            return super::terminal().into_iter().for_each(|_| super::suspend());
        }
        if caught.is_outdated() {
            return;
        }
        let age = match self.is_sandbox {
            true => first.and_then(super::age_of),
            false => Some(self.started.elapsed()),
        };
        // One that came before the command existed has not reached it.
        if !(Some(caught.at.elapsed()) < age && caught.has_reached(self.child.id())) {
            self.signal(caught.signal);
        }
    }

    /// The program that bubblewrap has run. It is the oldest child of the sandbox's process 1.
    fn first_in_sandbox(&self) -> Option<Process> {
        if !self.is_sandbox {
            return None;
        }
        let is_grandchild = |id: &u32| super::ancestors_of(*id).nth(1) == Some(self.child.id());
        let found = super::all_process_ids().into_iter().filter(is_grandchild);
        found.filter_map(Process::find).min_by_key(|process| (process.started, process.id))
    }

    /// Sends the command TERM. A server may stop its children in its own order, so each descendant
    /// gets TERM only when its parent has ended. The command has now ended only when they all have.
    pub fn stop(&mut self) {
        self.find_descendants();
        self.signal(Signal::TERM);
    }

    /// Sends a signal to the command and all its descendants, parents first.
    pub fn signal_tree(&mut self, signal: Signal) {
        self.find_descendants();
        self.signal(signal);
        for Descendant { process, .. } in &self.stopping {
            let _ = signal.send(process.id);
        }
    }

    /// `None` while the command runs. If it has suspended itself, this process does the same.
    pub fn poll(&mut self) -> io::Result<Option<Exit>> {
        if self.exit.is_none() {
            self.exit = super::poll_child(&mut self.child)?;
        }
        if !self.stopping.is_empty() {
            self.find_descendants();
        }
        for Descendant { process, parent } in &mut self.stopping {
            if parent.take_if(|parent| !parent.is_alive()).is_some() {
                let _ = Signal::TERM.send(process.id);
            }
        }
        Ok(self.exit.filter(|_| self.stopping.is_empty()))
    }

    /// Drops those that have ended, and adds the children of the others. A descendant is so still
    /// known when its parent has ended.
    fn find_descendants(&mut self) {
        self.stopping.retain(|one| one.process.is_alive());
        let mut children = BTreeMap::<u32, Vec<u32>>::new();
        for id in super::all_process_ids() {
            children.entry(super::parent_of(id).unwrap_or(0)).or_default().push(id);
        }
        let known: BTreeSet<u32> = self.stopping.iter().map(|one| one.process.id).collect();
        let top = self.exit.is_none().then(|| self.process()).flatten();
        let mut parents: Vec<Process> =
            self.stopping.iter().map(|one| one.process).chain(top).collect();
        while let Some(parent) = parents.pop() {
            let ids = children.remove(&parent.id).into_iter().flatten();
            for child in ids.filter(|id| !known.contains(id)).filter_map(Process::find) {
                // On Windows, an older process may name an earlier owner of this id as its parent.
                let is_younger = child.started >= parent.started;
                let arguments = super::arguments_of(child.id).unwrap_or_default();
                if is_younger && !(self.is_spared)(&arguments) {
                    self.stopping.push(Descendant { process: child, parent: Some(parent) });
                    parents.push(child);
                }
            }
        }
    }
}

/// The first process in a sandbox suspends itself just after it has sent its signal.
fn is_soon_suspended(process: Process) -> bool {
    (0..10).any(|attempt| {
        std::thread::sleep(SIGNAL_GRACE / 10 * attempt.min(1));
        sandbox::is_suspended(process)
    })
}
