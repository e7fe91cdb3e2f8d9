//! What the threads of a run share.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use freshcred_core::cache::Scope;
use freshcred_core::engine::{Engine, Served};
use freshcred_core::maintenance::Registration;
use freshcred_core::os::{Notice, Signal};
use freshcred_core::{Digest, Error, Kind, Result, mutex};
use freshcred_net::listener::Listener;

use crate::folder::Folder;
use crate::frontend::{Environment, Frontend};
use crate::holdings::Holdings;
use crate::host::RunHost;
use crate::lend::{Loan, Record};
use crate::lifecycle::Event;
use crate::logins::People;
use crate::scheduler::Scheduler;
use crate::threads::{Mailbox, Threads};

/// A run that has begun. [`supervise`](crate::supervise) carries it out.
pub struct Run {
    pub(crate) registration: Arc<Registration>,
    /// For the run's scope, with `host` as its host. What it serves is not held.
    pub(crate) engine: Engine,
    pub(crate) host: Arc<RunHost>,
    pub(crate) threads: Arc<dyn Threads>,
    pub(crate) frontend: Arc<dyn Frontend>,
    /// It has a scope of its own, which it revokes.
    pub(crate) revokes: bool,
    pub(crate) scheduler: Scheduler,
    pub(crate) messages: Arc<Mailbox<Message>>,
    pub(crate) holdings: Arc<Holdings>,
    pub(crate) people: People,
    pub(crate) folder: Arc<Folder>,
    /// The ports that it serves.
    pub(crate) listeners: Mutex<Vec<Listener>>,
    /// Only a run that lends has these. It has the loan from its start until its end begins.
    pub(crate) record: OnceLock<Arc<Record>>,
    pub(crate) loan: Mutex<Option<Arc<Loan>>>,
}

/// What the supervisor is told.
pub(crate) enum Message {
    Event(Event),
    Prepared(Result<Environment>),
    Notice(Notice),
    /// A file set has changed, and the command is to get this signal.
    Notify(Signal),
}

impl Run {
    /// With `revokes`, the run has a scope of its own, and revokes that at its end.
    pub fn begin(
        outside: &Engine,
        revokes: bool,
        threads: Arc<dyn Threads>,
        frontend: Arc<dyn Frontend>,
    ) -> Result<Arc<Self>> {
        let host = RunHost::new(outside, &threads);
        let engine = Engine { host: host.clone(), ..outside.clone() };
        let registration = Registration::begin(&engine, revokes)?;
        let engine = Engine { scope: registration.scope().clone(), ..engine };
        let scheduler = Scheduler::new(host.clone(), Arc::clone(&threads));
        Ok(Arc::new(Self {
            holdings: Holdings::new(&engine, &registration, &scheduler),
            folder: Folder::new(&engine, &registration, &scheduler),
            messages: Mailbox::new(&*threads),
            people: People::default(),
            listeners: Mutex::default(),
            record: OnceLock::new(),
            loan: Mutex::default(),
            registration,
            engine,
            host,
            threads,
            frontend,
            revokes,
            scheduler,
        }))
    }

    pub fn id(&self) -> &Digest {
        &self.registration.id
    }

    pub fn scope(&self) -> &Scope {
        self.registration.scope()
    }

    /// Tells the run of a signal, or that its command has changed. Any thread may call this.
    pub fn notice(&self, notice: Notice) {
        self.messages.post(Message::Notice(notice));
    }

    /// Writes a file that only this user can reach, and that is removed at the end.
    pub fn write_file(&self, name: &str, content: &[u8]) -> Result<PathBuf> {
        self.folder.write(name, content)
    }

    /// Where the run's socket will be.
    pub fn socket_path(&self) -> Result<PathBuf> {
        self.folder.socket_path()
    }

    /// What the run lends, while it does.
    pub fn loan(&self) -> Option<Arc<Loan>> {
        mutex::lock(&self.loan).clone()
    }

    /// Whether any borrower has taken the run's sets.
    pub fn has_had_borrower(&self) -> bool {
        self.record.get().is_some_and(|record| record.has_had_borrower())
    }

    /// An error as the command may see it. One for a borrower names no parent, file or issuer.
    pub(crate) fn for_command(&self, error: Error) -> Error {
        if self.record.get().is_none() {
            return error;
        }
        Error::new(error.kind, "the lender has no valid one now").hint(match error.kind {
            Kind::LoginNeeded => {
                "ask its owner to log in or to approve it, as the lender's messages say"
            }
            _ => "its owner can see why in the lender's messages",
        })
    }

    /// Notes that a part of the run now gives the command `sources`, in place of what it gave before.
    pub(crate) fn hand_over(&self, holder: &str, sources: &[Served]) {
        sources.iter().for_each(|served| self.holdings.keep(served));
        self.registration.hold_only(holder, sources);
    }

    pub(crate) fn warn(&self, message: impl std::fmt::Display) {
        self.engine.host.say(&format!("warning: {message}"));
    }
}
