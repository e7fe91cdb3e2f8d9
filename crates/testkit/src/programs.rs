//! Finding the real programs that some tests need.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, thread};

/// Whether all of `names` are on PATH. If not, the calling test should return.
///
/// The gap is reported either way, and under CI it fails the test: a skip there would go unseen.
#[must_use]
#[track_caller]
pub fn available(names: &[&str]) -> bool {
    let missing: Vec<_> = names.iter().copied().filter(|name| find(name).is_none()).collect();
    if missing.is_empty() {
        return true;
    }
    let message = format!(
        "NOT RUN: {} needs {} on PATH; scripts/test installs the lab's programs with micromamba\n",
        thread::current().name().unwrap_or("a test"),
        missing.join(", "),
    );
    assert!(env::var_os("CI").is_none_or(|ci| ci.is_empty()), "{message}");
    // Not `eprintln!`, which the harness hides when a test passes.
    let _ = io::stderr().write_all(message.as_bytes());
    false
}

/// The first `name` on the test process's own PATH.
pub fn find(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let found = env::split_paths(&path).map(|dir| dir.join(name)).find(|file| is_program(file))?;
    std::path::absolute(found).ok()
}

pub(crate) fn is_program(file: &Path) -> bool {
    file.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
}
