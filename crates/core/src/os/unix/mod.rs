//! Linux, macOS and the BSDs.

mod arguments;
mod desktop;
mod group;
pub(super) mod handler;
mod init;
mod job_control;
mod prompt;
mod sharing;
pub(super) mod signals;

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{
    DirBuilderExt as _, FileTypeExt as _, MetadataExt as _, OpenOptionsExt as _,
    PermissionsExt as _,
};
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use fs4::{FileExt, TryLockError};
use rustix::fs::OFlags;
use rustix::process::Pid;
use rustix::time::ClockId;

pub(super) use self::arguments::{all_process_ids, arguments_of, caller_id, parent_of};
pub(super) use self::desktop::name_of;
pub use self::desktop::{URL_OPENER_ARGUMENTS, launch, url_opener};
pub use self::group::ProcessGroup;
pub use self::init::run_as_init;
pub use self::job_control::suspend;
pub(super) use self::job_control::{detach_from_terminal, poll_child, watch_child};
pub(super) use self::prompt::read_typed;
pub use self::sharing::{
    create_open_folders, group_id, symlink, sync_folder, tell_systemd_ready, user_id,
};
pub use self::signals::{
    Caught, SIGNAL_GRACE, Signal, Witness, on_signals_and_hangup, survive_file_size_limit,
};
use crate::Digest;
use crate::engine::withheld::LENDER;

/// A connection to a run's socket.
pub type Connection = std::os::unix::net::UnixStream;

// The unwinder is linked in, since loading libgcc_s for it would take a tenth of a cache hit's time.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
#[expect(unsafe_code, reason = "the block declares nothing")]
unsafe extern "C" {}

/// Keeps a statement that needs Unix sockets, and so does not compile on Windows.
#[macro_export]
macro_rules! with_unix_sockets {
    ($($code:tt)*) => { $($code)* };
}

/// Fails if this system lacks the feature, with a hint at what to use instead.
pub fn require(_: super::Feature) -> crate::Result<()> {
    Ok(())
}

/// Always `None`, since only Windows gives a file a second, short name.
pub fn short_name(_: &Path) -> Option<std::ffi::OsString> {
    None
}

/// The folder that holds configs for all users.
pub fn system_config_home() -> Option<PathBuf> {
    Some("/etc".into())
}

/// Options that open a file for reading. On Unix they do not wait for the writer of a FIFO.
pub fn read_only() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed());
    options
}

/// Opens for reading and writing, never through a link; a new file gets mode 0600.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options
        .read(true)
        .write(true)
        .mode(0o600)
        .custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed());
    options
}

/// Gives a new private file the mode 0600, if the umask has taken some of that away.
pub(super) fn undo_umask(file: &File) -> io::Result<()> {
    if file.metadata()?.mode() & 0o600 == 0o600 {
        return Ok(());
    }
    file.set_permissions(Permissions::from_mode(0o600))
}

/// Gives an open file the mode 0600, whatever the umask or a restored backup has made of it.
pub fn make_private(file: &File) -> io::Result<()> {
    if file.metadata()?.mode() & 0o777 == 0o600 {
        return Ok(());
    }
    file.set_permissions(Permissions::from_mode(0o600))
}

/// Creates a folder and its missing parents, for this user alone, whatever the umask.
pub fn create_private_folders(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_private_folders)?;
    match DirBuilder::new().mode(0o700).create(path) {
        Ok(()) if fs::metadata(path)?.mode() & 0o700 == 0o700 => Ok(()),
        Ok(()) => fs::set_permissions(path, Permissions::from_mode(0o700)),
        Err(_) if path.is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}

/// Repairs this user's folders of mode 0600 on the way to `path`. Nobody can enter one: it is what
/// `umask 177` leaves of 0700. Any other mode may be deliberate, and stays.
pub fn repair_folders(path: &Path) {
    let folders: Vec<_> = path.ancestors().collect();
    for folder in folders.into_iter().rev() {
        if let Ok(found) = fs::symlink_metadata(folder)
            && found.is_dir()
            && is_mine(folder, &found)
            && found.mode() & 0o777 == 0o600
        {
            let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
        }
    }
}

/// Makes `path` a folder that only this user can enter, or says why it cannot be one.
pub fn claim_folder(path: &Path) -> io::Result<()> {
    let foreign = || io::Error::other("it belongs to another user");
    let metadata = match fs::symlink_metadata(path) {
        Ok(metadata) => metadata,
        Err(_) => {
            repair_folders(path);
            // Under sudo, do not create a folder that root owns in another user's home: that user
            // could not use it afterwards.
            let nearest = path.ancestors().find_map(|folder| fs::metadata(folder).ok());
            if user() == 0 && nearest.is_some_and(|folder| folder.uid() != 0) {
                return Err(foreign());
            }
            create_private_folders(path)?;
            fs::symlink_metadata(path)?
        }
    };
    if !metadata.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    if !is_mine(path, &metadata) {
        return Err(foreign());
    }
    if !is_private(path, &metadata) || metadata.mode() & 0o777 == 0o600 {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

/// Whether this user owns the file. Unix reads the metadata, and Windows the path.
pub fn is_mine(_: &Path, metadata: &Metadata) -> bool {
    metadata.uid() == user()
}

/// Whether other users can neither read nor write the file.
pub fn is_private(_: &Path, metadata: &Metadata) -> bool {
    metadata.mode() & 0o077 == 0
}

/// Whether other users cannot write the file.
pub fn is_unforgeable(_: &Path, metadata: &Metadata) -> bool {
    metadata.mode() & 0o022 == 0
}

pub(super) fn is_writable_by_all(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.mode() & 0o002 != 0)
}

pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}

/// `false` while somebody else holds it.
pub(super) fn try_lock(file: &File) -> io::Result<bool> {
    match FileExt::try_lock(file) {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub(super) fn unlock(file: &File) -> io::Result<()> {
    FileExt::unlock(file)
}

/// Whether an open file still has a name.
pub fn is_linked(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.nlink() > 0)
}

/// Metadata that tells two versions of a file apart when size and time of writing are the same.
pub fn change_marks(metadata: &Metadata) -> [i64; 3] {
    [metadata.ino().cast_signed(), metadata.ctime(), metadata.ctime_nsec()]
}

/// Returns `path` if it is a file that can be run.
pub fn executable(path: &Path) -> Option<PathBuf> {
    fs::metadata(path)
        .is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
        .then(|| path.to_owned())
}

/// Per-user folders to use when the cache cannot be, best first. They are not created or checked.
pub fn runtime_folders() -> Vec<PathBuf> {
    let name = format!("freshcred-{}", user());
    let temporary = super::absolute_var("TMPDIR").unwrap_or_else(|| "/tmp".into());
    super::absolute_var("XDG_RUNTIME_DIR")
        .into_iter()
        .chain([temporary])
        .map(|folder| folder.join(&name))
        .collect()
}

/// The folders for a run's files and its socket, best first. A socket's path is at most 103 bytes.
pub fn run_folders() -> Vec<PathBuf> {
    let mut folders = runtime_folders();
    let is_too_long = |folder: &mut PathBuf| folder.as_os_str().len() > 70;
    if folders.extract_if(.., is_too_long).count() > 0 {
        folders.push(format!("/tmp/freshcred-{}", user()).into());
    }
    folders
}

/// Where the socket of the run with this private folder is.
pub fn socket_in(folder: &Path) -> PathBuf {
    folder.join("socket")
}

pub fn is_socket(metadata: &Metadata) -> bool {
    metadata.file_type().is_socket()
}

/// Connects to a run's socket, if that is this user's or the lender's. Root may use any user's.
pub fn connect(path: &Path, timeout: std::time::Duration) -> io::Result<Connection> {
    let is_lenders = || super::path_var(LENDER).is_some_and(|lent| lent == path);
    if !is_mine(path, &fs::metadata(path)?) && user() != 0 && !is_lenders() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is another user's"));
    }
    let stream = Connection::connect(path)?;
    stream.set_read_timeout(Some(timeout)).map(|()| stream)
}

/// An id that changes at each start of the system. Empty where the system has none.
pub fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

/// A digest of the machine's id, which is not to be shown itself. Empty where the system has none.
pub fn machine_id() -> String {
    let id = std::fs::read_to_string("/etc/machine-id").unwrap_or_default();
    if id.trim().is_empty() { String::new() } else { Digest::of(&["freshcred", &id]).to_string() }
}

#[expect(unsafe_code, reason = "std does not wrap gethostname")]
pub(super) fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the call writes at most `name.len()` bytes. If it fails, the name stays empty.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    String::from_utf8_lossy(name.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

pub(super) fn boot_millis() -> i64 {
    // Linux's monotonic clock stops during sleep; that of macOS does not.
    #[cfg(target_os = "linux")]
    let time = rustix::time::clock_gettime(ClockId::Boottime);
    #[cfg(not(target_os = "linux"))]
    let time = rustix::time::clock_gettime(ClockId::Monotonic);
    time.tv_sec * 1000 + time.tv_nsec / 1_000_000
}

/// The process that started this one.
pub fn caller() -> Option<super::Process> {
    super::Process::find(std::os::unix::process::parent_id())
}

#[cfg(target_os = "macos")]
#[expect(unsafe_code, reason = "neither std nor rustix wraps proc_pidinfo")]
fn process_info(id: u32) -> Option<libc::proc_bsdinfo> {
    let (pid, size) = (id.try_into().ok()?, size_of::<libc::proc_bsdinfo>() as libc::c_int);
    // SAFETY: the struct is plain numbers, and the call writes at most `size` bytes to it.
    let (written, info) = unsafe {
        let mut info: libc::proc_bsdinfo = std::mem::zeroed();
        (libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size), info)
    };
    (written == size).then_some(info)
}

/// `None` once the process has ended.
#[cfg(target_os = "macos")]
pub(super) fn start_time(id: u32) -> Option<u64> {
    // The system does not describe another user's process.
    let Some(info) = process_info(id) else { return existence(id) };
    (info.pbi_status != libc::SZOMB)
        .then_some(info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec)
}

/// `None` once the process has ended.
#[cfg(not(target_os = "macos"))]
pub(super) fn start_time(id: u32) -> Option<u64> {
    use std::io::Read as _;
    let Ok(mut file) = File::open(format!("/proc/{id}/stat")) else { return existence(id) };
    let mut stat = [0; 512];
    let length = file.read(&mut stat).ok()?;
    // The name before the last parenthesis may hold anything.
    let mut fields = str::from_utf8(stat[..length].rsplit(|byte| *byte == b')').next()?)
        .ok()?
        .split_whitespace();
    fields.next().filter(|state| *state != "Z")?;
    fields.nth(18)?.parse().ok()
}

/// How long ago a process started. `None` if the system does not say.
pub fn age_of(process: super::Process) -> Option<std::time::Duration> {
    let started = i64::try_from(process.started).ok().filter(|started| *started != 0)?;
    let millis = if cfg!(target_os = "macos") {
        super::now().wall.0 - started / 1000
    } else {
        // Linux counts hundredths of a second since the system started.
        boot_millis() - started * 10
    };
    Some(std::time::Duration::from_millis(millis.max(0).cast_unsigned()))
}

/// For a process whose start time cannot be read: 0 if it exists, and otherwise `None`.
fn existence(id: u32) -> Option<u64> {
    let probe = rustix::process::test_kill_process(Pid::from_raw(id.try_into().ok()?)?);
    (probe != Err(rustix::io::Errno::SRCH)).then_some(0)
}

/// Keeps this process's memory out of core dumps.
pub fn forbid_core_dumps() {
    // Unlike a limit, this also stops a dump into a pipe, and no program that is run inherits it.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    #[cfg(not(target_os = "linux"))]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), ..getrlimit(Resource::Core) });
    }
}

/// Lets this process open as many files as it may, and makes any `command` start with the usual limit.
#[expect(unsafe_code, reason = "std cannot set a child's limits")]
pub fn raise_file_limit(command: Option<&mut Command>) {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    // macOS refuses a larger one.
    const ENOUGH: u64 = 10_240;
    let usual = getrlimit(Resource::Nofile);
    let current = Some(usual.maximum.map_or(ENOUGH, |most| most.min(ENOUGH)));
    if usual.current.is_some() && usual.current < current {
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..usual });
        let Some(command) = command else { return };
        // SAFETY: between the fork and the exec, this only makes one system call.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, usual)?)) };
    }
}

/// The controlling terminal, for reading and for writing, whatever stdin and stdout are.
pub fn terminal() -> Option<(File, File)> {
    let terminal = OpenOptions::new().read(true).write(true).open("/dev/tty").ok()?;
    Some((terminal.try_clone().ok()?, terminal))
}

/// A command that runs this program again, even after an upgrade has replaced its file.
pub fn own_program() -> io::Result<Command> {
    let path = std::env::current_exe()?;
    let running = Path::new("/proc/self/exe");
    let mut command = Command::new(if running.exists() { running } else { &path });
    command.arg0(path);
    Ok(command)
}

/// The shell that the person has chosen.
pub fn persons_shell() -> PathBuf {
    super::path_var("SHELL").unwrap_or_else(|| "/bin/sh".into())
}

/// Leaves the caller's session, so that neither this process nor a child can open its terminal.
pub fn leave_terminal() {
    let _ = rustix::process::setsid();
}

/// Leaves the caller's session, so that its Ctrl-C or hang-up does not reach this process, and lets
/// go of its files, since it may be waiting for one to close. Must come before any file is opened.
pub fn leave_caller() {
    leave_terminal();
    for descriptor in open_descriptors() {
        // SAFETY: the descriptor is open and was inherited, so nothing in this process owns it.
        #[expect(unsafe_code)]
        unsafe {
            rustix::io::close(descriptor);
        }
    }
}

/// This process's descriptors, other than the standard three.
pub(super) fn open_descriptors() -> Vec<i32> {
    let names = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let mut open: Vec<i32> =
        names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // The listing's own descriptor is among them, and is closed by now.
    open.retain(|n| *n > 2 && fs::metadata(format!("/dev/fd/{n}")).is_ok());
    open
}

/// Kills a child, and its process group if it leads one.
pub(super) fn kill_tree(child: &mut Child) {
    let _ =
        rustix::process::kill_process_group(Pid::from_child(child), rustix::process::Signal::KILL);
    let _ = child.kill();
}

pub(super) fn accounts_home() -> Option<PathBuf> {
    use uzers::os::unix::UserExt as _;
    Some(uzers::get_user_by_uid(user())?.home_dir().to_owned()).filter(|home| home.is_absolute())
}

fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}
