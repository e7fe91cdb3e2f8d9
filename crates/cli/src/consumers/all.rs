//! `setup --all`, and what `doctor` says that it would change.

use freshcred_core::{Result, log};
use freshcred_dotfile::Dotfile;

use super::consumer::{Consumer, SetupFlags, change_files, is_of_run};
use crate::app::{App, Common, Output};
use crate::install::{Findings, Journal, Purpose, SetupContext, report, undo};

pub(super) const FIX: &str = "run `freshcred setup --all`";

/// What has been done to each tool. One that fails does not stop the next.
#[derive(Default)]
pub(super) struct Outcome {
    shown: String,
    code: u8,
}

impl Outcome {
    pub(super) fn setup<C: Consumer>(&mut self, app: &App, flags: SetupFlags, common: &Common) {
        let change = || {
            let Some(consumer) = C::for_all(&app.catalog)? else { return Ok(Output::default()) };
            change_files::<C>(app, common, flags, consumer.subject(), Purpose::All, |setup| {
                consumer.setup(setup)
            })
        };
        self.add(C::NAME, change());
    }

    pub(super) fn undo<C: Consumer>(&mut self, flags: SetupFlags) {
        let has_record =
            |journal: Journal| journal.records.iter().any(|one| one.subject.consumer == C::NAME);
        let undo = || match has_record(Journal::open(false)?) {
            true => undo::run(C::NAME, &C::default(), flags.dry_run, flags.force),
            false => Ok(Output::default()),
        };
        self.add(C::NAME, undo());
    }

    pub(super) fn finish(self, flags: SetupFlags) -> Output {
        let shown = match (self.shown.is_empty(), self.code) {
            (true, 0) => report::line(report::NO_CHANGE),
            _ => self.shown + report::ending(flags.dry_run),
        };
        Output { stdout: shown.into(), code: self.code }
    }

    fn add(&mut self, tool: &str, outcome: Result<Output>) {
        let output = outcome.unwrap_or_else(|error| {
            log::error(&error.clone().context(format_args!("{tool} is left as it is")));
            Output::exit(error.exit_code())
        });
        let lines = output.stdout.expose().split_inclusive('\n');
        self.shown.extend(
            lines.filter(|line| line.trim() != report::NO_CHANGE && *line != report::ending(true)),
        );
        self.code = self.code.max(output.code);
    }
}

/// Reports each change that `setup --all` would make to a tool, and asks no server. That is a warning
/// if the tool has been set up in this way before.
pub(super) fn check<C: Consumer>(
    app: &App,
    flags: &[String],
    findings: &mut Findings,
) -> Result<()> {
    let Some(describe) = C::DIFFERENCE else { return Ok(()) };
    let Some(consumer) = C::for_all(&app.catalog)? else { return Ok(()) };
    let records = Journal::open(false).map(|journal| journal.records).unwrap_or_default();
    let is_followed = records
        .iter()
        .any(|one| one.subject.consumer == C::NAME && one.subject.name == consumer.subject());
    let mut setup = SetupContext::new(app, false, flags.to_vec());
    setup.purpose = Purpose::Check;
    let changed = consumer
        .setup(&mut setup)
        .and_then(|mut files| files.iter_mut().try_for_each(Dotfile::write_staged).map(|()| files));
    let files = match changed {
        Ok(files) => files,
        Err(error) if is_followed => {
            let message = format!("`setup --all` would stop: {error}");
            findings.warning("out-of-date", message, format!("{FIX} for the details"));
            return Ok(());
        }
        Err(_) => return Ok(()),
    };
    for file in files.iter().filter(|file| !is_of_run(file)) {
        let mut differences = file.edits.iter().filter_map(describe);
        let path = file.path.display();
        if is_followed {
            differences
                .for_each(|what| findings.warning("out-of-date", format!("{path}: {what}"), FIX));
        } else if let Some(what) = differences.next() {
            findings.note("out-of-date", format!("{path}: {what}"), FIX);
        }
    }
    Ok(())
}
