//! Finding the real programs that some tests need.
//!
//! Where the pinned versions are not installed, `TEST_PROGRAMS` lists the programs that may be
//! used, with spaces between them. Any other counts as missing, and does not fail a test under CI.
//! On Windows that list is always empty. `openssl` is needed everywhere, for the doubles' RSA keys.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use crate::platform;

/// Whether all of `names` are on PATH. If not, the calling test should return.
///
/// A missing one is reported. Under CI it fails the test, since nobody would see the report.
#[must_use]
#[track_caller]
pub fn available(names: &[&str]) -> bool {
    report(&names.iter().copied().filter(|name| usable(name).is_none()).collect::<Vec<_>>())
}

/// As [`available`], for Terraform and providers beside it. Returns its `-plugin-dir`.
#[track_caller]
pub fn terraform_plugins(providers: &[&str]) -> Option<PathBuf> {
    let plugins = usable("terraform").unwrap_or_default().with_file_name("../plugins");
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
    let has = usable("python").is_some_and(|python| {
        Command::new(python).args(["-c", &probe]).output().is_ok_and(|run| run.status.success())
    });
    has || report(&[&format!("python with {module}")])
}

/// As [`available`], for Node and a package that `scripts/test` installs. Returns its folder.
#[track_caller]
pub fn npm_package(name: &str) -> Option<PathBuf> {
    let packages = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../target/npm/node_modules");
    let folder = packages.join(name);
    let has = folder.exists() && usable("node").is_some();
    (has || report(&[&format!("node with {name}")])).then_some(folder)
}

#[track_caller]
fn report(missing: &[&str]) -> bool {
    if missing.is_empty() {
        return true;
    }
    let need = format!(
        "{} on PATH; scripts/test installs the lab's programs with micromamba",
        missing.join(", ")
    );
    let is_ci = env::var_os("CI").is_some_and(|ci| !ci.is_empty());
    assert!(!is_ci || allowed().is_some(), "this test needs {need}");
    not_run(&need);
    false
}

/// Says that the calling test is about to return early, for lack of `need`.
pub fn not_run(need: &str) {
    let thread = thread::current();
    let line = format!("NOT RUN: {} needs {need}\n", thread.name().unwrap_or("a test"));
    // Not `eprintln!`, which the harness hides when a test passes.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// The first `name` on the test process's own PATH.
pub fn find(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let found = env::split_paths(&path).find_map(|dir| platform::executable(dir.join(name)))?;
    std::path::absolute(found).ok()
}

/// As [`find`], but only for a program that may be used.
fn usable(name: &str) -> Option<PathBuf> {
    match allowed() {
        Some(list) if !list.split(' ').any(|own| own == name) => None,
        _ => find(name),
    }
}

/// The list of the programs that may be used. `None` allows all.
fn allowed() -> Option<String> {
    if cfg!(windows) { Some(String::new()) } else { env::var("TEST_PROGRAMS").ok() }
}
