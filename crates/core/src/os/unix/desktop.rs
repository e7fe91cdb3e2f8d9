//! The person's browser and shell.

use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::os::{find_program, is_set};

/// The program that shows a URL, where a browser would appear in front of the person.
pub fn url_opener() -> Option<PathBuf> {
    let find = |name: &str| find_program(Path::new(name));
    if cfg!(target_os = "macos") {
        return if is_set("SSH_CONNECTION") { None } else { find("open") };
    }
    if is_set("WSL_DISTRO_NAME")
        && let Some(opener) = find("wslview")
    {
        return Some(opener);
    }
    if is_set("DISPLAY") || is_set("WAYLAND_DISPLAY") { find("xdg-open") } else { None }
}

/// The arguments that [`url_opener`] needs before the URL.
pub const URL_OPENER_ARGUMENTS: &[&str] = &[];

/// Starts a program that may outlive this one: it holds none of the pipes that the caller reads
/// to their end, and Ctrl-C does not reach it.
pub fn launch(mut command: Command) -> std::io::Result<()> {
    command.process_group(0);
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    // Without the thread, it is reaped when this process ends.
    let _ = crate::os::start_thread(move || drop(child.wait()));
    Ok(())
}

/// The parent process's arguments, with spaces between them. Empty if they cannot be read.
pub fn caller_command_line() -> String {
    let id = std::os::unix::process::parent_id().to_string();
    let line = std::fs::read(format!("/proc/{id}/cmdline")).or_else(|_| {
        Command::new("/bin/ps").args(["-o", "args=", "-p", &id]).output().map(|ps| ps.stdout)
    });
    String::from_utf8_lossy(&line.unwrap_or_default()).replace('\0', " ")
}
