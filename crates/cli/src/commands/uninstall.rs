//! `freshcred uninstall`. Each step keeps what a later attempt needs until it has succeeded.

use std::collections::BTreeSet;
use std::io::IsTerminal as _;
use std::path::{Path, PathBuf};

use clap::Args;
use freshcred_core::cache::{self, Scope};
use freshcred_core::engine::Engine;
use freshcred_core::{Error, Result, log, maintenance, os, shell};
use freshcred_run::fileset::Synced;

use super::revoke;
use crate::app::binary::write_stdout;
use crate::app::{App, Common, Inputs, Interactive, Output, ask_to_agree};
use crate::consumers::{self, SetupFlags};
use crate::install::paths;
use crate::install::report::{self, line};

/// Revoke everything, undo every setup, and remove the cache, the state and the file sets
#[derive(Args)]
#[command(after_help = "\
It keeps the config, and says how to remove the programs. Stop any `freshcred sync --watch` first.

Examples:
  freshcred uninstall --dry-run
  freshcred uninstall")]
pub(crate) struct Uninstall {
    /// Show what would be done, and do nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl Uninstall {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        // A person who leaves may have lost the team's file already.
        let common = common.completed()?;
        Inputs::open_leniently(common.clone(), |app| self.remove_all(app, &common))
    }

    fn remove_all(&self, app: &App, common: &Common) -> Result<Output> {
        app.engine.cache.storage().ensure_unlocked()?;
        let config = match Inputs::load(common.clone()) {
            Ok(inputs) => inputs.document.path.clone(),
            // Its name may be mistyped, and the real one may have a cache of its own.
            Err(error) if app.cache_dir_error.is_none() && common.cache_dir.is_none() => {
                return Err(
                    error.hint("correct its name; if it is gone, name its cache with --cache-dir")
                );
            }
            Err(_) => PathBuf::new(),
        };
        let mut file_sets = Synced::all(&app.catalog);
        file_sets.retain(|set| {
            let Some(other) = set.other_config(&config) else { return true };
            let (dir, other) = (set.dir.display(), other.display());
            log::warn(format_args!("the files in {dir} stay, since they are from {other}"));
            false
        });
        let others = other_caches(app);
        let engine_of =
            |cache: &PathBuf| app.settings.of_cache(cache.clone()).engine(Interactive::Never);
        let engines =
            Vec::from_iter([app.engine.clone()].into_iter().chain(others.iter().map(engine_of)));
        let folders = own_folders(app.settings.cache_dir.iter().chain(&others));

        if self.dry_run || !self.yes {
            write_stdout(&plan(&engines, &file_sets, &folders, common)?.into())?;
        }
        if self.dry_run {
            return Ok(report::ending(true).into());
        }
        if let Some(command) = engines.iter().flat_map(maintenance::running_commands).max() {
            let run = command.map_or("a `freshcred exec`, `shell` or `lend`".to_owned(), |id| {
                format!("process {id}, the command of a `freshcred exec` or `shell`,")
            });
            return Err(
                Error::other(format!("{run} is still running")).hint("end it, and run this again")
            );
        }
        if !self.yes {
            let no_person = || Error::usage("there is no terminal to ask on").hint("add --yes");
            let answer =
                std::io::stdin().is_terminal().then(|| ask_to_agree("Do all of this?", &|| false));
            if !answer.flatten().ok_or_else(no_person)? {
                return Ok(Output { code: 1, .."Nothing was changed.\n".into() });
            }
        }

        // The tools come first, so that none of them obtains a credential after the revocation.
        let undone = consumers::setup_all(SetupFlags::undoing(false), common)?;
        if self.yes || undone.code != 0 {
            write_stdout(&undone.stdout)?;
        }
        let is_revoked =
            engines.iter().filter(|engine| !revoke::all_scopes(app, engine)).count() == 0;
        for set in &file_sets {
            set.remove(app.engine.timeout())?;
        }
        if !is_revoked || undone.code != 0 {
            let hint = match is_revoked {
                true => "run `freshcred setup --all --undo --force` or correct those files, and run this again".to_owned(),
                false => format!("run this again when the issuer answers; if it never will, delete {}", listed(&folders)),
            };
            return Err(Error::other(
                "the cache and the state are kept, since they are needed to finish",
            )
            .hint(hint));
        }
        if let Some(error) = &app.cache_dir_error {
            let usual = listed(cache::default_folder().as_slice());
            let hint = format!(
                "run this again with --cache-dir and the config's cache folder, which is {usual} unless it sets `cache.dir`"
            );
            return Err(error.clone().context("the cache and the state are kept").hint(hint));
        }
        // One cache may be listed under two names.
        for folder in folders.iter().filter(|folder| folder.symlink_metadata().is_ok()) {
            if let Ok(target) = folder.read_link() {
                let (link, target) = (folder.display(), target.display());
                log::warn(format_args!("{link} was a link, so delete what is left in {target}"));
            }
            std::fs::remove_dir_all(folder)
                .or_else(|_| std::fs::remove_file(folder))
                .map_err(|error| Error::io("remove", folder, &error))?;
            remove_empty_parents(folder);
        }
        Ok(farewell(&config).into())
    }
}

/// The default cache, and each that has secrets under the key that is about to be removed.
fn other_caches(app: &App) -> BTreeSet<PathBuf> {
    let named = os::FolderList::CACHES.all().filter(|folder| folder.is_dir());
    let all = named.chain(cache::default_folder());
    all.filter(|folder| Some(folder) != app.settings.cache_dir.as_ref()).collect()
}

/// A cache's folder that the person has named may hold other files too.
fn own_folders<'c>(caches: impl Iterator<Item = &'c PathBuf>) -> Vec<PathBuf> {
    let usual = cache::default_folder();
    let shared = caches.filter(|folder| Some(*folder) != usual.as_ref() || folder.is_symlink());
    let mut all = Vec::from_iter(shared.flat_map(|folder| cache::own_paths(folder)));
    all.extend(usual.into_iter().chain(os::state_folder()));
    all.extend(
        os::runtime_folders()
            .into_iter()
            .filter(|path| path.metadata().is_ok_and(|found| os::is_mine(path, &found))),
    );
    all.retain(|path| path.symlink_metadata().is_ok());
    all
}

fn plan(
    engines: &[Engine],
    file_sets: &[Synced],
    folders: &[PathBuf],
    common: &Common,
) -> Result<String> {
    let undone = consumers::setup_all(SetupFlags::undoing(true), common)?;
    let mut text =
        line("Undo these settings:") + &undone.stdout.expose().replace(report::ending(true), "");
    let scopes = engines.iter().flat_map(|engine| Scope::all(engine.cache.storage()));
    let scopes = Vec::from_iter(scopes.map(|scope| scope.name()));
    if !scopes.is_empty() {
        text +=
            &line(format_args!("\nRevoke all credentials of these scopes: {}", scopes.join(", ")));
    }
    text += "\nRemove these, with the history, the cache's key, and any key or secret ID that freshcred has stored:\n";
    text.extend(
        file_sets.iter().map(|set| line(format_args!("  the file set in {}", set.dir.display()))),
    );
    text.extend(folders.iter().map(|folder| line(format_args!("  {}", folder.display()))));
    Ok(text + "\n")
}

/// Removes such folders as `~/.cache`, if nothing but freshcred's was in them.
fn remove_empty_parents(folder: &Path) {
    let home = os::home();
    let is_in_home = |parent: &&Path| {
        home.as_ref().is_some_and(|home| parent.starts_with(home) && parent != home)
    };
    let _ = folder.ancestors().skip(1).take_while(is_in_home).try_for_each(std::fs::remove_dir);
}

fn farewell(config: &Path) -> String {
    let mut text =
        line("The cache and the state are gone, and all that `setup` had recorded is undone.");
    if config.exists() {
        text += &line(format_args!(
            "The config stays, with any secret that it names: {}",
            config.display()
        ));
    }
    let programs = super::all_binaries()
        .into_iter()
        .filter_map(|binary| paths::program(binary.get_name()).ok());
    let programs = Vec::from_iter(programs.map(PathBuf::from));
    text + "Take any line with freshcred out of your shell's start-up files. Then remove the programs with the package\n\
            manager that installed them, or with `cargo uninstall freshcred`, or delete these:\n"
        + &line(format_args!("  {}", listed(&programs)))
}

fn listed(paths: &[PathBuf]) -> String {
    Vec::from_iter(paths.iter().map(|path| shell::native_word(&path.to_string_lossy()))).join(" ")
}
