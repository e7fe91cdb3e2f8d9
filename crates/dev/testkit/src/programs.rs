//! Finding the real programs that some tests need.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

/// Whether all of `names` are on PATH. If not, the calling test should return.
///
/// The gap is reported either way, and under CI it fails the test: a skip there would go unseen.
#[must_use]
#[track_caller]
pub fn available(names: &[&str]) -> bool {
    report(&names.iter().copied().filter(|name| find(name).is_none()).collect::<Vec<_>>())
}

/// As [`available`], for Terraform and providers beside it. Returns its `-plugin-dir`.
#[track_caller]
pub fn terraform_plugins(providers: &[&str]) -> Option<PathBuf> {
    let plugins = find("terraform").unwrap_or_default().with_file_name("../plugins");
    let has = |name: &str| {
        plugins
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .any(|host| host.path().join("hashicorp").join(name).exists())
    };
    report(if providers.iter().all(|name| has(name)) {
        &[]
    } else {
        &["terraform with its providers"]
    })
    .then_some(plugins)
}

/// As [`available`], for Python and a module of it.
#[must_use]
#[track_caller]
pub fn python_with(module: &str) -> bool {
    let probe = format!("import importlib.util as u; assert u.find_spec('{module}')");
    let has = find("python").is_some_and(|python| {
        Command::new(python).args(["-c", &probe]).output().is_ok_and(|run| run.status.success())
    });
    has || report(&[&format!("python with {module}")])
}

/// As [`available`], for Node and a package that `scripts/test` installs. Returns its folder.
#[track_caller]
pub fn npm_package(name: &str) -> Option<PathBuf> {
    let packages = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../target/npm/node_modules");
    let folder = packages.join(name);
    let has = folder.exists() && find("node").is_some();
    (has || report(&[&format!("node with {name}")])).then_some(folder)
}

#[track_caller]
fn report(missing: &[&str]) -> bool {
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
