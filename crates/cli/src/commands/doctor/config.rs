//! The config, the inputs that it names, and the cache.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use freshcred_core::cache::{FORMAT, KeyFile};
use freshcred_core::config::File;
use freshcred_core::{Result, Storing, history, maintenance, os, text};

use crate::app::App;
use crate::commands::sections::check_config;
use crate::install::{Findings, Level};

pub(super) fn check(app: &App, findings: &mut Findings) -> Result<()> {
    let path = &app.catalog.document.path;
    let shown = path.display();
    if app.engine.is_borrower() && !path.exists() {
        findings.ok("credentials come from a lender, so no config is needed");
        return Ok(());
    }
    if !path.exists() {
        let fix = "run `freshcred init` to write one; `setup vault` and `setup kube --wrap` work without one";
        findings.note("missing", format!("there is no config at {shown}"), fix);
        return Ok(());
    }
    for File { path, .. } in app.catalog.document.files() {
        if fs::metadata(&path).is_ok_and(|metadata| !os::is_unforgeable(&path, &metadata)) {
            let message =
                format!("others can write {}, and a config can run commands", path.display());
            findings.warning("writable", message, "run `chmod go-w` on it");
        }
    }
    let mut definitions = Vec::new();
    for name in app.catalog.names("credential") {
        match app.catalog.credential(name) {
            Ok(definition) => definitions.push(definition),
            Err(error) => findings.mistake("invalid", &error),
        }
    }
    // It is normal for a `first-of` to have members that are absent.
    let choices = definitions.iter().filter(|own| own.source.storing() == Storing::Choice);
    let optional: BTreeSet<_> =
        choices.flat_map(|own| own.parents()).map(|own| &own.name).collect();
    for definition in definitions.iter().filter(|own| !optional.contains(&own.name)) {
        if let Err(error) = app.ensure_present(definition) {
            findings.error(Level::Warning, "input", &error.about(&definition.name));
        }
    }
    check_config(app)?;
    findings.ok(format!("{shown} is valid"));
    Ok(())
}

pub(super) fn check_cache(app: &App, findings: &mut Findings) -> Result<()> {
    let fallback = "so the cache is in a temporary folder";
    match app.settings.cache_dir.as_deref().map(|folder| (folder.display(), try_folder(folder))) {
        None => findings.warning(
            "unusable",
            format!("there is no home folder, {fallback}"),
            "set HOME or FRESHCRED_CACHE_DIR",
        ),
        Some((folder, Err(error))) => findings.warning(
            "unusable",
            format!("{folder} cannot be used, {fallback}: {error}"),
            "check its owner, mode and free space, or set FRESHCRED_CACHE_DIR",
        ),
        Some((folder, Ok(()))) => findings.ok(format!("{folder} can be written")),
    }
    if let Some(own) = app.settings.cache_dir.as_ref().map(|folder| folder.join(FORMAT))
        && fs::metadata(&own).is_ok_and(|found| !os::is_private(&own, &found))
    {
        let message = format!("others can enter {}", own.display());
        findings.warning("open", message, "run `chmod 700` on it");
    }
    check_key(app, findings);
    if app.engine.cache.storage().ensure_unlocked().is_ok()
        && let Err(error) = history::read(&app.engine)
    {
        findings.error(Level::Warning, "history", &error);
    }
    // Corrected settings get a new entry, and the old one keeps its failure.
    let mut reports = maintenance::reports(&app.engine, None, |_| Default::default());
    reports.retain(|report| {
        app.definition(&report.entry.name).is_none_or(|now| !report.is_outdated(&now))
    });
    for report in reports.chunk_by(|a, b| a.entry.name == b.entry.name).filter_map(<[_]>::last) {
        if let Some(failure) = report.entry.failure.clone() {
            let error = failure.error.about(&report.entry.name).context("the last attempt failed");
            findings.error(Level::Warning, "last-error", &error);
        }
    }
    Ok(())
}

/// Says where the key for standing secrets is, and which files it does not open.
fn check_key(app: &App, findings: &mut Findings) {
    let has_own_key = app
        .catalog
        .root()
        .get("cache")
        .is_some_and(|cache| cache.table().is_ok_and(|table| table.has("encrypt")));
    app.engine.cache.encrypt_standing_secrets();
    match KeyFile::find(app.settings.cache_dir.as_deref()) {
        _ if has_own_key => findings.ok("it is encrypted with the key from `[cache] encrypt`"),
        KeyFile { usual: Some(usual), in_use } if in_use.as_ref() == Some(&usual) => {
            findings
                .ok(format!("standing secrets are encrypted with the key in {}", usual.display()));
        }
        KeyFile { usual: Some(usual), .. } if usual.exists() => findings.warning(
            "key",
            format!(
                "{} is not used, since it is damaged, another user's, or open to others",
                usual.display()
            ),
            "restore it, or run `chmod 600` on it; to start with a new key, delete it",
        ),
        KeyFile { in_use: Some(other), .. } => findings.warning(
            "key",
            format!("the state folder could not be used, so the key is in {}", other.display()),
            "set XDG_STATE_HOME to a folder that lasts and that you may write to",
        ),
        KeyFile { usual: Some(usual), .. } => {
            findings.ok(format!("the key for standing secrets will be in {}", usual.display()));
        }
        KeyFile { usual: None, .. } => {}
    }
    if let files @ [first, ..] = &app.engine.cache.undecryptable()[..] {
        findings.warning(
            "other-key",
            format!("files are encrypted with a key that is not here: {}, such as {first}", files.len()),
            "use the home or the XDG_STATE_HOME that has the key; if the key is lost, delete those files",
        );
    }
}

/// Writes a file in the cache's folder, or where that would be made, and removes it.
fn try_folder(folder: &Path) -> io::Result<()> {
    let own = folder.join(FORMAT);
    let nearest = own.ancestors().find(|path| path.exists()).ok_or(io::ErrorKind::NotFound)?;
    if nearest == own && !os::is_mine(nearest, &fs::symlink_metadata(nearest)?) {
        return Err(io::Error::other("it belongs to another user"));
    }
    let probe = nearest.join(format!("@doctor-{}", text::hex(&os::random::<4>())));
    os::replace(&probe, b"probe").map(drop)?;
    fs::remove_file(probe)
}
