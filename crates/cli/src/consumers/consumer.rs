//! The trait that each consumer implements, and how `setup` and `doctor` use it.

use clap::{Args, Command};
use freshcred_core::config::{Catalog, Key};
use freshcred_core::{Error, Result, os};
use freshcred_dotfile::{Dotfile, Edit};

use crate::app::{App, Common, Inputs, Interactive, Output};
use crate::install::{
    Findings, Journal, Level, Purpose, SetupContext, SetupSubject, UndoRules, helper_flags, report,
    undo,
};

/// Implemented by the arguments of the consumer's `freshcred setup` command.
pub(super) trait Consumer: Args + Default + UndoRules {
    /// Names it in `doctor` and in the journal. It is the type's name in lower case.
    const NAME: &str;
    /// Its keys in the config's `[helpers]`.
    const CONFIG_KEYS: &[Key];
    /// The ids of its findings that mean nothing when the config does not load.
    const CONFIG_FINDINGS: &[&str];
    /// Its helper binary's command line, for completions and man pages.
    const HELPER: Option<fn() -> Command>;
    /// Checks how it is wired to freshcred, and changes nothing.
    const DOCTOR: fn(&App, &mut Findings) -> Result<()>;
    /// Says for `doctor` what a change of `setup --all` would mend, unless [`Self::DOCTOR`] finds that.
    const DIFFERENCE: Option<fn(&Edit) -> Option<String>> = None;

    /// Its arguments under `setup --all`, or `None` if the config has nothing for it.
    fn for_all(catalog: &Catalog) -> Result<Option<Self>>;

    /// Reads all of its part of `[helpers]`, to find mistakes.
    fn check_config(catalog: &Catalog) -> Result<()>;

    /// Changes its settings files in memory, and returns them. The caller writes what is staged,
    /// and shows and saves the changes.
    fn setup(&self, setup: &mut SetupContext) -> Result<Vec<Dotfile>>;

    /// Text that `setup` is to print instead of changing files, if the arguments ask for that.
    fn print(&self, _app: &App, _common: &Common) -> Result<Option<String>> {
        Ok(None)
    }
}

#[derive(Args, Clone, Copy, Default)]
pub(crate) struct SetupFlags {
    /// Show the change, and write nothing
    #[arg(long, global = true)]
    pub(super) dry_run: bool,
    /// Undo the changes that setup has made
    #[arg(long, global = true)]
    pub(super) undo: bool,
    /// Replace a helper or a login that is there already; with --undo, overwrite later changes
    #[arg(long, global = true)]
    pub(super) force: bool,
}

impl SetupFlags {
    pub(crate) fn undoing(dry_run: bool) -> Self {
        Self { dry_run, undo: true, force: false }
    }
}

pub(super) fn setup<C: Consumer>(
    consumer: &C,
    flags: SetupFlags,
    common: Common,
) -> Result<Output> {
    if flags.undo {
        return undo::run(C::NAME, consumer, flags.dry_run, flags.force);
    }
    let inputs = Inputs::load(common.clone())?;
    let app = inputs.open(Interactive::Auto)?.for_one_job();
    if let Some(text) = consumer.print(&app, &common)? {
        return Ok(text.into());
    }
    change_files::<C>(&app, &common, flags, consumer.subject(), Purpose::One, |setup| {
        consumer.setup(setup)
    })
}

/// Writes nothing until every file has been read and changed in memory. The journal has the change
/// under `name`.
pub(super) fn change_files<C: Consumer>(
    app: &App,
    common: &Common,
    flags: SetupFlags,
    name: Option<String>,
    purpose: Purpose,
    change: impl FnOnce(&mut SetupContext) -> Result<Vec<Dotfile>>,
) -> Result<Output> {
    let mut setup = SetupContext::new(app, flags.force, helper_flags(common, false)?);
    setup.purpose = purpose;
    let mut journal = Journal::open(!flags.dry_run)?;
    let mut files = change(&mut setup)?;
    files.iter_mut().try_for_each(Dotfile::write_staged)?;
    files.retain(|file| !file.edits.is_empty());
    if let Some(file) = files.iter().find(|file| is_of_run(file)) {
        return Err(Error::usage(format!("{} ends with this run", file.path.display()))
            .hint("run this outside `freshcred exec`, `shell` and `borrow`"));
    }
    let mut shown = report::changes(&files, flags.dry_run);
    shown.extend(setup.notes.iter().map(|note| report::line(format_args!("note: {note}"))));
    if !flags.dry_run {
        let undo_data = setup.undo_data;
        let subject = SetupSubject { consumer: C::NAME.to_owned(), name, undo_data };
        files.iter().try_for_each(Dotfile::ensure_writable)?;
        files.iter().try_for_each(|file| journal.commit(&subject, file))?;
        // Show what would still keep the consumer from working.
        let mut findings = Findings::default();
        if purpose == Purpose::One || !files.is_empty() {
            findings.area(C::NAME, |findings| C::DOCTOR(app, findings));
        }
        shown += &findings.text(Level::Warning);
    }
    Ok(shown.into())
}

/// Whether `refreshing` has put this file in the place of the person's own.
pub(super) fn is_of_run(file: &Dotfile) -> bool {
    os::run_folders().iter().any(|folder| file.path.starts_with(folder))
}

pub(super) fn doctor<C: Consumer>(
    app: &App,
    has_config: bool,
    flags: &[String],
    findings: &mut Findings,
) {
    findings.area(C::NAME, |findings| {
        C::DOCTOR(app, findings)?;
        if has_config { super::all::check::<C>(app, flags, findings) } else { Ok(()) }
    });
    if !has_config {
        findings.withdraw(C::CONFIG_FINDINGS);
    }
}
