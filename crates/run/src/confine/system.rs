//! bubblewrap, and the part of the sandbox that is the same for every command.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use freshcred_core::{Error, Result, os};

use super::cannot_confine;

/// bubblewrap fails if it cannot have any one of these.
const ISOLATION: &str = "--unshare-user --unshare-ipc --unshare-pid --unshare-net --unshare-uts \
    --unshare-cgroup --cap-drop ALL --die-with-parent --proc /proc --dev /dev --tmpfs /tmp";

const FOLDERS: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /gnu/store \
    /sys/devices/system/cpu";

/// `/etc` also has configs with secrets that this user can read, so only these are taken.
const IN_ETC: &str = "alternatives bash.bashrc crypto-policies debian_version fonts group hosts \
    inputrc ld.so.cache localtime mime.types nsswitch.conf os-release passwd pki/ca-trust \
    pki/java pki/tls/cert.pem pki/tls/certs profile protocols services ssl/ca-bundle.pem \
    ssl/cert.pem ssl/certs ssl/openssl.cnf ca-certificates terminfo timezone zsh";

const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

/// The system's paths that every sandbox can read.
pub(super) fn paths() -> impl Iterator<Item = PathBuf> {
    let in_etc = IN_ETC.split(' ').map(|name| Path::new("/etc").join(name));
    FOLDERS.split(' ').map(PathBuf::from).chain(in_etc)
}

pub(super) fn find_bubblewrap() -> Result<PathBuf> {
    os::find_program(Path::new("bwrap")).ok_or_else(|| {
        cannot_confine("bubblewrap's `bwrap` is not on PATH").hint(
            "install the system's `bubblewrap` package, as with `sudo apt install bubblewrap`",
        )
    })
}

/// bubblewrap with the system's folders, no variable, and no command yet.
pub(super) fn empty_sandbox(bubblewrap: &Path) -> Result<Command> {
    let mut command = Command::new(bubblewrap);
    command.env_clear().args(ISOLATION.split(' '));
    os::sandbox::prepare(&mut command)
        .map_err(|error| cannot_confine(format_args!("there is no seccomp filter: {error}")))?;
    for path in paths().filter(|path| path.exists()) {
        match path.read_link() {
            // A link costs less than a mount.
            Ok(target)
                if path.canonicalize().is_ok_and(|real| real.starts_with("/usr"))
                    && path.parent() == Some(Path::new("/")) =>
            {
                command.arg("--symlink").arg(target).arg(path)
            }
            _ => command.arg("--ro-bind").arg(&path).arg(&path),
        };
    }
    Ok(command)
}

/// Runs a program in a real sandbox, and says what is missing if that fails.
pub fn try_sandbox() -> Result<()> {
    os::sandbox::require()?;
    let bubblewrap = find_bubblewrap()?;
    let mut command = empty_sandbox(&bubblewrap)?;
    command.arg("--ro-bind").arg(std::env::current_exe().unwrap_or_default()).arg("/tmp/freshcred");
    let outcome = command.args(["--", "/tmp/freshcred", "--version"]).stdin(Stdio::null()).output();
    let outcome = outcome.map_err(|error| Error::io("run", &bubblewrap, &error))?;
    if outcome.status.success() {
        return Ok(());
    }
    let switch = std::fs::read_to_string(APPARMOR_SWITCH).unwrap_or_default();
    Err(cannot_confine(String::from_utf8_lossy(&outcome.stderr).trim()).hint(advice(&switch)))
}

/// The error for a sandbox whose first process never came to borrow.
pub fn explain_failure() -> Error {
    try_sandbox().err().unwrap_or_else(|| {
        cannot_confine("its sandbox did not start").hint("check `confine.read` and `confine.write`")
    })
}

fn advice(apparmor_switch: &str) -> &'static str {
    if apparmor_switch.trim() == "1" {
        "AppArmor allows user namespaces only to programs with a profile; install `apparmor-profiles`, and run `sudo ln -s /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`"
    } else {
        "the kernel must allow this user seccomp and user namespaces; see `sysctl user.max_user_namespaces`; most containers do not, so there use `freshcred lend` from outside"
    }
}
