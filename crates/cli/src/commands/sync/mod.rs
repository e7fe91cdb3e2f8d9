//! `freshcred sync`.

mod watch;

use clap::Args;
use freshcred_core::config::Catalog;
use freshcred_core::shell;
use freshcred_core::{Demand, Error, Force, Result, Value, debug, log, os};
use freshcred_run::fileset::{FileSet, Syncer, Verbosity};

use crate::app::{App, Common, Inputs, Output, Serving, binary};

/// How many sets are synced at once. It is enough that a few servers that hang delay no other set.
const AT_ONCE: usize = 16;

/// Write file sets, notify the programs that read them, and check servers' certificates
#[derive(Args)]
#[command(after_help = "\
Examples:
  freshcred sync
  freshcred sync web --write-only   before the server has started
  freshcred sync --watch")]
pub(crate) struct SyncFiles {
    /// File sets of the config [default: all]
    #[arg(value_name = "SET")]
    sets: Vec<String>,
    /// Keep running, and sync whenever a renewal is due or an input changes; SIGHUP reloads the config
    #[arg(long)]
    watch: bool,
    /// Only write the files, and leave `on_change` and `verify` to the next sync
    #[arg(long, conflicts_with = "watch")]
    write_only: bool,
    #[command(flatten)]
    serving: Serving,
}

impl SyncFiles {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        os::require(os::Feature::FileSets)?;
        if self.watch {
            if let Some(output) = binary::run_as_init()? {
                return Ok(output);
            }
            return watch::run(self, &common).map(|()| Output::default());
        }
        let (mut syncers, mut errors) = self.load(common, Verbosity::Quiet)?;
        let outcomes =
            os::map_on_threads(syncers.len().min(AT_ONCE), syncers.iter_mut(), |syncer| {
                if self.write_only { syncer.write_only() } else { syncer.sync() }
            });
        errors.extend(outcomes.into_iter().filter_map(Result::err));
        errors.iter().for_each(log::error);
        Ok(Output::exit(errors.first().map_or(0, Error::exit_code)))
    }

    /// Also returns what `--refresh` could not replace.
    fn load(&self, common: Common, verbosity: Verbosity) -> Result<(Vec<Syncer>, Vec<Error>)> {
        let inputs = Inputs::load(common)?;
        let catalog = crate::app::config::parse(&inputs.document)?;
        // The sets are checked first. Opening the cache may encrypt it, and if the config then
        // turned out to be wrong, a running watcher would be left with no key.
        let sets = self.choose(&catalog)?;
        let app = inputs.open_with(catalog, self.serving.interactive()?)?;
        let app = if self.watch { app } else { app.for_one_job() };
        let errors = if self.serving.refresh { self.replace(&app, &sets)? } else { Vec::new() };
        let demand = Demand { force: Force::No, ..self.serving.demand() };
        let syncer = |set| {
            Syncer::new(set, app.engine.clone(), app.settings.cache_dir.clone(), demand, verbosity)
        };
        Ok((sets.into_iter().map(syncer).collect(), errors))
    }

    fn choose(&self, catalog: &Catalog) -> Result<Vec<FileSet>> {
        let is_named = !self.sets.is_empty();
        let names = if is_named {
            self.sets.iter().map(String::as_str).collect()
        } else {
            catalog.names("files")
        };
        let (others, sets): (Vec<_>, Vec<_>) =
            FileSet::read_all(catalog, &names)?.into_iter().partition(FileSet::needs_exec);
        match others.first().map(|set| &set.name) {
            Some(name) if is_named || sets.is_empty() => {
                let cause =
                    format!("file set `{name}`: its `on_change` works only under `freshcred exec`");
                Err(Error::config(cause).hint(format!(
                    "run `freshcred exec --files={} -- CMD`, or give `on_change` a `pid_file` or a `command`", shell::native_word(name)
                )))
            }
            None if sets.is_empty() => {
                let cause = format!("{} has no file sets", catalog.document.path.display());
                Err(Error::config(cause).hint("add [files.NAME], with `dir` and `content`"))
            }
            _ => {
                for set in &others {
                    debug!("`{}` is left to exec", set.name);
                }
                Ok(sets)
            }
        }
    }

    /// In one output, so that sets that share a credential get the same new one.
    fn replace(&self, app: &App, sets: &[FileSet]) -> Result<Vec<Error>> {
        app.engine.output(self.serving.demand(), |cx| {
            cx.prepare(sets.iter().flat_map(FileSet::values));
            let credentials = sets.iter().flat_map(FileSet::values).flat_map(Value::credentials);
            let mut errors: Vec<_> =
                credentials.filter_map(|one| cx.credential(one).err()).collect();
            errors.dedup();
            Ok(errors)
        })
    }
}
