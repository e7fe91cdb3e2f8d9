//! The engine's real host (clock, environment, terminal), and its background worker process.

use std::ffi::OsString;
use std::io::{self, Write as _};
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use freshcred_core::cache::{Cache, CacheKey, PERSON_TIMEOUT, Scope};
use freshcred_core::engine::{Answer, Engine, Question, withheld};
use freshcred_core::{Clock, Environment, Host, Job, Moment, Result, log, os, text};
use freshcred_protocols::kube::{EXEC_INFO, ExecInfo};
use freshcred_run::socket::{self, Socket};
use freshcred_run::supplier::Supplier as _;
use freshcred_sources::REGISTRY;
use serde::{Deserialize, Serialize};

use super::config;
use super::options::Interactive;

/// As the only argument, makes any of the binaries a worker.
pub(crate) const WORKER_FLAG: &str = "--refresh-worker";

/// How often a caller looks whether its worker has ended.
const WORKER_POLL: Duration = Duration::from_millis(2);

/// All that is needed to build the same engine again in a worker.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EngineSettings {
    #[serde(with = "os::stored_path::optional")]
    pub(crate) cache_dir: Option<PathBuf>,
    pub(super) scope: Scope,
    pub(super) timeout: Option<Duration>,
    /// The key from `[cache] encrypt`.
    pub(super) key: Option<CacheKey>,
}

impl EngineSettings {
    /// The same, for another cache, which has no key from `[cache] encrypt`.
    pub(crate) fn of_cache(&self, folder: PathBuf) -> Self {
        Self { cache_dir: Some(folder), key: None, ..self.clone() }
    }

    /// A borrower has no cache. It notes its run in a runtime folder, and so leaves nothing in a home.
    pub(crate) fn of_borrower() -> Self {
        Self { cache_dir: None, scope: Scope::default(), timeout: None, key: None }
    }

    pub(crate) fn engine(self, interactive: Interactive) -> Engine {
        self.engine_called_by(OnceLock::new(), interactive)
    }

    fn engine_called_by(
        self,
        caller: OnceLock<Option<String>>,
        interactive: Interactive,
    ) -> Engine {
        let cache = Cache::open(self.cache_dir.as_deref(), self.key.as_ref());
        let (scope, timeout) = (self.scope.clone(), self.timeout);
        let host = Arc::new(ThisProcess { settings: self, interactive, caller });
        Engine { scope, timeout, ..Engine::new(host, cache, &REGISTRY) }
    }
}

struct ThisProcess {
    settings: EngineSettings,
    interactive: Interactive,
    /// The calling program's name. It is looked up when first needed, which a hit never does.
    caller: OnceLock<Option<String>>,
}

/// The worker's job. It is sent on stdin, since it holds the cache's key and the config's secrets.
#[derive(Serialize, Deserialize)]
struct WorkerInput {
    settings: EngineSettings,
    job: Job,
    caller: Option<String>,
}

impl Clock for ThisProcess {
    fn now(&self) -> Moment {
        os::System.now()
    }

    fn boot_id(&self) -> String {
        os::System.boot_id()
    }

    fn sleep(&self, span: Duration) {
        os::System.sleep(span);
    }
}

impl Environment for ThisProcess {
    fn var_os(&self, name: &str) -> Option<OsString> {
        os::System.var_os(name)
    }

    fn vars(&self) -> Vec<(OsString, OsString)> {
        os::System.vars()
    }
}

impl Host for ThisProcess {
    fn random(&self) -> u64 {
        u64::from_le_bytes(os::random())
    }

    fn say(&self, message: &str) {
        log::skip_wait_notice();
        log::say(message);
    }

    fn has_person(&self) -> bool {
        let kubectl_forbids = || {
            os::var(EXEC_INFO)
                .and_then(|info| ExecInfo::parse(info.as_deref()))
                .is_ok_and(|info| info.interactive == Some(false))
        };
        match self.interactive {
            Interactive::Always => true,
            Interactive::Never => false,
            Interactive::Auto => {
                !os::is_set("CI")
                    && !kubectl_forbids()
                    && os::terminal().is_some()
                    && !os::caller_is_completing()
            }
        }
    }

    fn may_have_person(&self) -> bool {
        let has_screen = || os::terminal().is_some() || os::url_opener().is_some();
        match self.interactive {
            Interactive::Always => true,
            Interactive::Never => false,
            Interactive::Auto => !os::is_set("CI") && has_screen(),
        }
    }

    fn can_wait_for_person(&self) -> bool {
        !os::caller_is_completing()
    }

    fn ask_to_agree(&self, question: &str, is_cancelled: &dyn Fn() -> bool) -> Option<bool> {
        ask_to_agree(question, is_cancelled)
    }

    fn begin_wait(&self, subject: &dyn Fn() -> String) -> Option<log::Wait> {
        log::Wait::begin(subject)
    }

    fn calling_program(&self) -> Option<String> {
        self.caller.get_or_init(os::caller_name).clone()
    }

    fn is_cancelled(&self) -> bool {
        os::was_interrupted_at_prompt()
    }

    fn ask_outer_run(&self, question: &Question) -> Result<Answer> {
        if let Some(lender) = Socket::of_lender() {
            return lender.supply(question);
        }
        let mut variables = question.withheld.iter().flat_map(|withheld| &withheld.variables);
        let variable = variables.next().map_or("a variable", String::as_str);
        let socket = os::path_var(socket::VARIABLE);
        Socket(socket.ok_or_else(|| withheld::error(variable, "and cannot be asked"))?)
            .supply(question)
    }

    fn start_worker(&self, job: &Job, wait: Duration) -> io::Result<()> {
        let (settings, caller) = (self.settings.clone(), self.calling_program());
        let input = WorkerInput { settings, job: job.clone(), caller };
        let input = serde_json::to_vec(&input)?;
        let mut worker = os::own_program()?
            .arg(WORKER_FLAG)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let sent = worker.stdin.take().expect("stdin is piped").write_all(&input);
        // Polling needs no thread, which a process at its limits could not start.
        let deadline = Instant::now() + wait;
        while matches!(worker.try_wait(), Ok(None)) {
            if Instant::now() >= deadline {
                // Without the thread, the worker is reaped when this process ends.
                let _ = os::start_thread(move || drop(worker.wait()));
                break;
            }
            thread::sleep(WORKER_POLL);
        }
        sent
    }
}

/// Only `y` or `yes` agrees. `None` if there is no terminal.
pub(crate) fn ask_to_agree(question: &str, is_cancelled: &dyn Fn() -> bool) -> Option<bool> {
    let (text, _prompt) =
        (text::printable(&format!("freshcred: {question} [y/N] ")), log::Prompt::begin());
    let typed =
        os::Prompt { text: &text, is_secret: false, timeout: PERSON_TIMEOUT }.ask(is_cancelled);
    Some(
        typed
            .ok()?
            .is_some_and(|typed| ["y", "yes"].contains(&&*typed.expose().trim().to_lowercase())),
    )
}

/// The worker's `main`. Its only output is what it stores in the cache.
pub(crate) fn work() -> ExitCode {
    os::leave_caller();
    let work = || {
        let WorkerInput { settings, job, caller } =
            serde_json::from_reader(io::stdin().lock()).ok()?;
        let document = Arc::new(job.document.clone());
        let catalog = config::parse(&document).ok()?;
        let definitions = job.credentials.iter().map(|(name, _)| catalog.credential(name).ok());
        let definitions = definitions.collect::<Option<Vec<_>>>()?;
        settings.engine_called_by(caller.into(), Interactive::Never).work(&definitions, &job);
        Some(())
    };
    work().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
