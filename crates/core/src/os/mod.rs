//! The operating system. Code that differs between platforms lives only in this module.

#![expect(clippy::disallowed_methods, reason = "the real clock and environment are here")]

mod child;
mod dotfiles;
mod files;
mod folder_list;
mod job_output;
mod keyboard;
mod keyring;
mod lock;
pub mod sandbox;
pub mod stored_path;
mod supervised;

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod platform;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use ring::rand::{SecureRandom as _, SystemRandom};

pub use self::child::{Invocation, run, run_for_bytes, run_unless_cancelled};
pub use self::dotfiles::{
    HAS_POSIX_QUOTING, HomeFolders, link_target, read_settings, replace_link, rewrite,
    settings_path,
};
pub use self::files::{
    create_once, open_private, read_bytes, read_config, read_limited, read_text, replace,
};
pub use self::folder_list::FolderList;
pub use self::job_output::{HiddenPipes, Runner};
pub use self::keyboard::{Prompt, reserve_stdin, reserve_terminal, was_interrupted_at_prompt};
pub use self::keyring::Keyring;
pub use self::lock::FileLock;
pub use self::platform::*;
pub use self::supervised::{Exit, Notice, Supervised};
use crate::{Clock, Environment, Moment, Result, Timestamp, mutex};

/// As the only argument, makes any of the binaries call [`ProcessGroup::guard`].
pub const GUARD_FLAG: &str = "--command-guard";

/// Is called each time before this process suspends itself.
pub static BEFORE_SUSPEND: OnceLock<Box<dyn Fn() + Send + Sync>> = OnceLock::new();

pub(crate) const VARIABLES_IGNORE_CASE: bool = cfg!(windows);
pub(crate) const HOME_VARIABLE: &str = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
pub(crate) const SETTINGS_VARIABLE: Option<&str> =
    if cfg!(windows) { Some("APPDATA") } else { None };

/// [`Environment::var`] of this process.
pub fn var(name: &str) -> Result<Option<String>> {
    System.var(name)
}

/// [`Environment::is_set`] of this process.
pub fn is_set(name: &str) -> bool {
    System.is_set(name)
}

/// Sets a variable of this process, or with `None` removes it. Must come before any thread is
/// started. A name or value that no environment can hold is ignored.
#[expect(unsafe_code, reason = "std has no other way")]
pub fn change_variable(name: &str, value: Option<&str>) {
    if name.is_empty() || name.contains(['=', '\0']) || value.is_some_and(|v| v.contains('\0')) {
        return;
    }
    // SAFETY: there is no other thread that could be reading the environment.
    unsafe {
        match value {
            Some(value) => std::env::set_var(name, value),
            None => std::env::remove_var(name),
        }
    }
}

/// [`Environment::path`] of this process.
pub fn path_var(name: &str) -> Option<PathBuf> {
    System.path(name)
}

/// [`Environment::home`] of this process.
pub fn home() -> Option<PathBuf> {
    System.home()
}

/// [`Environment::absolute_path`] of this process.
pub fn absolute_var(name: &str) -> Option<PathBuf> {
    System.absolute_path(name)
}

/// `$XDG_CONFIG_HOME` or `~/.config`, on macOS too; `%APPDATA%` on Windows.
pub fn config_home() -> Option<PathBuf> {
    absolute_var("XDG_CONFIG_HOME").or_else(|| System.settings_home())
}

/// As [`config_home`], but for programs that follow macOS's own custom there, as Go's do.
pub fn native_settings_home(env: &dyn Environment) -> Option<PathBuf> {
    if cfg!(target_os = "macos") {
        return Some(env.home()?.join("Library/Application Support"));
    }
    env.absolute_path("XDG_CONFIG_HOME").or_else(|| env.settings_home())
}

/// `$XDG_CACHE_HOME`, or the system's usual folder for a user's caches.
pub fn cache_home() -> Option<PathBuf> {
    absolute_var("XDG_CACHE_HOME").or_else(|| {
        home()?;
        // `directories` reads and parses user-dirs files only for `UserDirs`, so this is cheap.
        Some(directories::BaseDirs::new()?.cache_dir().to_owned())
    })
}

/// The folder for state that must outlast the cache, such as the journal of `setup`.
pub fn state_folder() -> Option<PathBuf> {
    let usual = || {
        if cfg!(windows) {
            absolute_var("LOCALAPPDATA")
        } else {
            Some(home()?.join(".local/state"))
        }
    };
    let name = if cfg!(windows) { "freshcred-state" } else { "freshcred" };
    Some(absolute_var("XDG_STATE_HOME").or_else(usual)?.join(name))
}

/// Tells this machine from others that share its home folder. Machines made from one image may
/// share a machine id and even a name, so the id of this boot is used.
pub fn machine() -> &'static str {
    static MACHINE: OnceLock<String> = OnceLock::new();
    MACHINE.get_or_init(|| format!("{} {}", host_name(), boot_id()))
}

/// The state folder of a systemd service, which has no `HOME`. It is the one that the commands of
/// the service's user have.
pub(crate) fn services_state_folder() -> Option<PathBuf> {
    Some(services_home()?.join(".local/state/freshcred"))
}

fn services_home() -> Option<PathBuf> {
    is_set("INVOCATION_ID").then(accounts_home)?
}

/// A path with its links resolved, and without the home folder if it is below that.
pub(crate) fn relative_to_home(path: &Path) -> PathBuf {
    let real = |path: &Path| link_target(path).unwrap_or_else(|_| path.to_owned());
    let (path, home) = (real(path), home().or_else(services_home));
    home.and_then(|home| path.strip_prefix(real(&home)).ok()).unwrap_or(&path).to_owned()
}

/// Looks a bare name up in `PATH`, and checks any other path as it is.
pub fn find_program(name: &Path) -> Option<PathBuf> {
    if name.components().count() > 1 {
        return executable(name);
    }
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .find_map(|folder| executable(&folder.join(name)))
}

/// Whether the parent process is computing a shell completion, going by its arguments.
/// It may claim to be interactive even then.
pub fn caller_is_completing() -> bool {
    let line = caller_id().and_then(arguments_of).unwrap_or_default().join(" ");
    line.split_whitespace().any(|word| matches!(word, "__complete" | "__completeNoDesc"))
}

/// The name and the arguments of the program that ran this one, itself or through a shell. Empty if
/// they cannot be read.
pub fn caller_arguments() -> Vec<String> {
    let read = || {
        let parent = caller_id()?;
        let words = arguments_of(parent)?;
        let is_shell = words.get(1).is_some_and(|word| matches!(&**word, "-c" | "/C"));
        if is_shell { arguments_of(parent_of(parent)?) } else { Some(words) }
    };
    read().unwrap_or_default()
}

/// The name of the parent process's program, with none of its arguments.
pub fn caller_name() -> Option<String> {
    name_of(caller_id()?)
}

/// A process's parent, that one's parent, and so on.
pub fn ancestors_of(id: u32) -> impl Iterator<Item = u32> {
    let parent = |id: &u32| parent_of(*id).filter(|parent| *parent != 0);
    std::iter::successors(parent(&id), parent).take(64)
}

/// A feature that some systems lack. [`require`] checks for it.
#[derive(Clone, Copy, Debug)]
pub enum Feature {
    FileSets,
    Lending,
    UnixSockets,
}

/// Who may use a file. With no owner it is this user's.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub mode: u32,
    pub owner: Option<u32>,
    pub group: Option<u32>,
}

/// A process's id and start time. The time tells it from a later process with the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Process {
    pub id: u32,
    pub started: u64,
}

impl Process {
    /// The running process with this id, if there is one.
    pub fn find(id: u32) -> Option<Self> {
        Some(Self { id, started: start_time(id)? })
    }

    /// Whether this process is still running.
    pub fn is_alive(self) -> bool {
        // A start time of 0 was noted where the system gave none.
        Self::find(self.id).is_some_and(|found| found == self || self.started == 0)
    }
}

/// Starts a thread. Unlike `std::thread::spawn`, it does not panic if the system allows no more.
pub fn start_thread(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    match std::thread::Builder::new().spawn(work) {
        Ok(_) => Ok(()),
        Err(error) => Err(std::io::Error::other(format!("cannot start a thread: {error}"))),
    }
}

/// Has all threads allocate from one heap. glibc would make one for each, and keep it for ever.
pub fn share_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "std does not wrap mallopt")]
    // SAFETY: it takes no pointer, and only sets a limit.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Gives freed memory back to the system. glibc would keep the most that was ever in use.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "std does not wrap malloc_trim")]
    // SAFETY: it takes no pointer, and locks the heap that it trims.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Calls `work` on up to `count` threads at once, and returns when all have ended. The calling
/// thread is one of them, so the work is done even if no other can start.
pub fn run_on_threads(count: usize, work: &(dyn Fn() + Sync)) {
    std::thread::scope(|scope| {
        for _ in 1..count {
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
}

/// Calls `work` for each item, on up to `count` threads at once. The results are in the items' order.
pub fn map_on_threads<I: Iterator + Send, T: Send>(
    count: usize,
    items: I,
    work: impl Fn(I::Item) -> T + Sync,
) -> Vec<T> {
    let (queue, results) = (Mutex::new(items.enumerate()), Mutex::new(BTreeMap::new()));
    let next = || mutex::lock(&queue).next();
    run_on_threads(count, &|| {
        while let Some((index, item)) = next() {
            let result = work(item);
            mutex::lock(&results).insert(index, result);
        }
    });
    std::mem::take(&mut *mutex::lock(&results)).into_values().collect()
}

/// The time by the wall clock, and the time since the system started.
pub fn now() -> Moment {
    let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Moment { wall: Timestamp::default() + wall, boot: boot_millis() }
}

/// Random bytes that are fit for keys.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the kernel always has random bytes");
    bytes
}

/// The real clock and environment.
pub struct System;

impl Clock for System {
    fn now(&self) -> Moment {
        now()
    }

    fn boot_id(&self) -> String {
        boot_id()
    }

    fn sleep(&self, span: std::time::Duration) {
        std::thread::sleep(span);
    }
}

impl Environment for System {
    fn var_os(&self, name: &str) -> Option<OsString> {
        std::env::var_os(name)
    }

    fn vars(&self) -> Vec<(OsString, OsString)> {
        std::env::vars_os().collect()
    }
}
