//! The real surroundings of the engine, and the worker process that it sends work to.

use std::io::{self, Write as _};
use std::process::{ExitCode, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use freshcred_core::config::{Catalog, Document};
use freshcred_core::engine::{Host, Job};
use freshcred_core::{Definition, Moment, log, os};
use freshcred_protocols::kube::{EXEC_INFO, ExecInfo};
use serde::{Deserialize, Serialize};

use crate::app::Setup;
use crate::options::Interactive;

/// As the only argument, makes any of the binaries a worker.
pub(crate) const WORKER_FLAG: &str = "--refresh-worker";

pub(crate) struct System {
    pub(crate) setup: Setup,
    pub(crate) interactive: Interactive,
}

/// Goes to the worker's stdin, since it holds the cache's key, and a config may hold secrets.
#[derive(Serialize, Deserialize)]
struct Order {
    setup: Setup,
    document: Document,
    credential: String,
    job: Job,
}

impl Host for System {
    fn now(&self) -> Moment {
        os::now()
    }

    fn boot_id(&self) -> String {
        os::boot_id()
    }

    fn sleep(&self, span: Duration) {
        thread::sleep(span);
    }

    fn random(&self) -> u64 {
        u64::from_le_bytes(os::random())
    }

    fn var(&self, name: &str) -> Option<String> {
        os::var(name)
    }

    fn say(&self, message: &str) {
        log::say(message);
    }

    fn has_person(&self) -> bool {
        let kubectl_forbids = || {
            ExecInfo::parse(os::var(EXEC_INFO).as_deref())
                .is_ok_and(|info| info.interactive == Some(false))
        };
        match self.interactive {
            Interactive::Always => true,
            Interactive::Never => false,
            Interactive::Auto => {
                os::var("CI").is_none()
                    && !kubectl_forbids()
                    && os::terminal().is_some()
                    && !os::caller_is_completing()
            }
        }
    }

    fn can_wait_for_person(&self) -> bool {
        !os::caller_is_completing()
    }

    fn detach(&self, definition: &Arc<Definition>, job: &Job, wait: Duration) -> io::Result<()> {
        let (setup, document) = (self.setup.clone(), Document::clone(&definition.document));
        let order = serde_json::to_vec(&Order {
            setup,
            document,
            credential: definition.name.clone(),
            job: job.clone(),
        })?;
        let mut worker = os::own_program()?
            .arg(WORKER_FLAG)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let sent = worker.stdin.take().expect("stdin is piped").write_all(&order);
        // The thread also reaps a worker that outlasts the wait.
        let (ended, end) = mpsc::channel();
        thread::spawn(move || ended.send(worker.wait()));
        let _ = end.recv_timeout(wait);
        sent
    }
}

/// The worker's whole life. It reports through the cache alone.
pub(crate) fn work() -> ExitCode {
    os::leave_caller();
    let work = || {
        let Order { setup, document, credential, job } =
            serde_json::from_reader(io::stdin().lock()).ok()?;
        let document = Arc::new(document);
        let definition = Catalog::parse(&document, freshcred_sources::KINDS)
            .ok()?
            .credential(&credential)
            .ok()?;
        setup.engine(Interactive::Never).work(&definition, &job).ok()
    };
    work().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
