//! Windows. What has no equivalent is refused: see [`Feature`].
#![expect(unsafe_code, reason = "std wraps few of these calls")]

mod access;
mod console;
mod files;
mod process;
mod sharing;
mod signals;

use std::io;
use std::path::PathBuf;

use windows_sys::Win32::System::SystemInformation::GetTickCount64;
use windows_sys::core::BOOL;

pub use self::access::{claim_folder, create_private_folders, is_mine, is_private, is_unforgeable};
pub(super) use self::console::read_typed;
pub use self::console::terminal;
pub use self::files::{change_marks, executable, is_linked, private_file, read_only, short_name};
pub(super) use self::files::{rename, try_lock, unlock};
pub use self::process::{
    ProcessGroup, URL_OPENER_ARGUMENTS, caller, launch, leave_caller, leave_terminal, own_program,
    persons_shell, run_as_init, url_opener,
};
pub(super) use self::process::{
    all_process_ids, detach_from_terminal, kill_tree, poll_child, start_time, watch_child,
};
pub(super) use self::process::{arguments_of, caller_id, name_of, parent_of};
pub use self::sharing::{
    age_of, create_open_folders, group_id, symlink, sync_folder, tell_systemd_ready, user_id,
};
pub use self::signals::{
    Caught, SIGNAL_GRACE, Signal, Witness, on_signals_and_hangup, survive_file_size_limit, suspend,
};
use super::Feature;
use crate::{Error, Result};

/// A connection to a run's pipe.
pub type Connection = std::fs::File;

/// Leaves out a statement that needs Unix sockets.
#[macro_export]
macro_rules! with_unix_sockets {
    ($($code:tt)*) => {};
}

/// Fails if this system lacks the feature, with a hint at what to use instead.
pub fn require(feature: Feature) -> Result<()> {
    let (what, hint) = match feature {
        Feature::FileSets => (
            "file sets",
            "write a file with `freshcred get NAME --field FIELD`, or use `as_file` under `exec`",
        ),
        Feature::Lending => ("`lend` and `borrow`", "run them in WSL"),
        Feature::UnixSockets => ("unix:// addresses", "have the agent listen on 127.0.0.1"),
    };
    Err(Error::config(format!("{what} are not supported on Windows")).hint(hint))
}

/// Always `None`: any user can make a folder in `%ProgramData%`, and a config can run commands.
pub fn system_config_home() -> Option<PathBuf> {
    None
}

/// Per-user folders to use when the cache cannot be, best first. They are not created or checked.
pub fn runtime_folders() -> Vec<PathBuf> {
    let name = |user| std::env::temp_dir().join(format!("freshcred-{user}"));
    access::user().map(name).into_iter().collect()
}

/// The folders for a run's files, best first.
pub fn run_folders() -> Vec<PathBuf> {
    runtime_folders()
}

/// The named pipe of the run with this private folder.
pub fn socket_in(folder: &std::path::Path) -> PathBuf {
    format!(r"\\.\pipe\freshcred-{}", folder.file_name().unwrap_or_default().display()).into()
}

/// Always false, since a named pipe is not a file.
pub fn is_socket(_: &std::fs::Metadata) -> bool {
    false
}

/// Connects to a run's pipe. A read has no time limit, but fails when the run ends.
pub fn connect(path: &std::path::Path, timeout: std::time::Duration) -> io::Result<Connection> {
    use std::os::windows::fs::OpenOptionsExt as _;
    use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;
    use windows_sys::Win32::Storage::FileSystem::SECURITY_IDENTIFICATION;
    let mut options = std::fs::OpenOptions::new();
    options.read(true).write(true).security_qos_flags(SECURITY_IDENTIFICATION);
    let started = std::time::Instant::now();
    loop {
        match options.open(path) {
            Err(error)
                if error.raw_os_error() == Some(ERROR_PIPE_BUSY.cast_signed())
                    && started.elapsed() < timeout =>
            {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            opened => return opened,
        }
    }
}

/// Does nothing, since Windows has no such limit.
pub fn raise_file_limit(_: Option<&mut std::process::Command>) {}

/// Does nothing, since Windows has no umask.
pub(super) fn undo_umask(_: &std::fs::File) -> io::Result<()> {
    Ok(())
}

/// Does nothing: a file gets its rights from its private folder.
pub fn make_private(_: &std::fs::File) -> io::Result<()> {
    Ok(())
}

/// Does nothing, since Windows has no umask.
pub fn repair_folders(_: &std::path::Path) {}

/// Counts sleep too.
pub(super) fn boot_millis() -> i64 {
    // SAFETY: the call takes nothing and returns a number.
    unsafe { GetTickCount64() }.cast_signed()
}

/// Empty, since Windows documents none.
pub fn boot_id() -> String {
    String::new()
}

/// Empty, since only Linux's keyring needs it.
pub fn machine_id() -> String {
    String::new()
}

pub(super) fn host_name() -> String {
    super::var("COMPUTERNAME").ok().flatten().unwrap_or_default()
}

fn checked(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Windows writes a dump only if an administrator has turned that on.
pub fn forbid_core_dumps() {}

/// Windows has no such mode. `doctor` reads the file's access list.
pub(super) fn is_writable_by_all(_: &std::path::Path) -> bool {
    false
}

/// Services on Windows have the usual variables.
pub(super) fn accounts_home() -> Option<PathBuf> {
    None
}
