//! `freshcred init`: a first config, from what is on the machine or from a team's file.
//!
//! `kube`, `aws` and `vault` each add to a `proposal`, which holds a `draft` of the config and the
//! `wiring`. Nothing is written until the real reader has accepted the draft.

mod aws;
mod azure;
mod call;
mod draft;
mod include;
mod kube;
mod oidc;
mod proposal;
mod questions;
mod vault;
mod wiring;

use std::io::IsTerminal as _;
use std::path::{Path, PathBuf};

use clap::Args;
use freshcred_core::{Error, Result, log, os};

use self::proposal::Proposal;
use self::questions::Questions;
use crate::app::binary::write_stdout;
use crate::app::{Common, Output, config, from_user};
use crate::consumers::{self, SetupFlags};
use crate::install::{paths, report};

/// Write a first config from what is on this machine, and set up your tools to use it
#[derive(Args)]
#[command(after_help = "\
It reads your kubeconfigs, AWS profiles and VAULT_ variables. It copies no secret, runs no plugin,
and never overwrites a config. With --include, it adds that line to a config that is there.

Examples:
  freshcred init
  freshcred init --include ~/src/platform/freshcred.toml --yes")]
pub(crate) struct Init {
    /// Ask nothing: take each default, write the config and set up the tools
    #[arg(long, short)]
    yes: bool,
    /// Show the config and the setup commands, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Start from a team's file, in place of what is on this machine; may be repeated
    #[arg(long, value_name = "PATH")]
    include: Vec<PathBuf>,
    /// Leave this credential out, and so its tools as they are; * is a wildcard; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "include")]
    without: Vec<String>,
}

impl Init {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        let mut proposal = Proposal::default();
        let path = self.config_path(&common, &mut proposal.notes)?;
        let questions =
            Questions::new(self.yes || (self.dry_run && !std::io::stdin().is_terminal()))?;
        if self.include.is_empty() {
            let mut profiles = aws::Profiles::read(&mut proposal);
            kube::propose(&mut proposal, &mut profiles);
            profiles.propose_unused(&mut proposal);
            vault::propose(&mut proposal, &questions)?;
        }
        for included in &self.include {
            proposal.draft.include(included)?;
        }
        if let Some(old) = os::read_config(&path)?.filter(|_| !self.include.is_empty()) {
            return self.add_includes(&path, &old, &proposal, &questions, &common);
        }
        self.complete(&mut proposal, &self.without, &path, &common)?;

        if proposal.draft.is_empty() && proposal.wiring.is_empty() {
            return Ok("Found nothing to start from, so nothing was written.\n\
                       To cache kubectl's plugins as they are, run `freshcred setup kube --wrap`.\n\
                       With a team's file, run `freshcred init --include PATH`.\n"
                .into());
        }
        if self.dry_run {
            return Ok(report::ending(true).into());
        }
        let choices =
            if self.include.is_empty() { &["yes", "no", "part"][..] } else { &["yes", "no"] };
        loop {
            match questions.choose("Write this config?", choices)? {
                "yes" => break,
                "no" => return Ok("Nothing was written.\n".into()),
                _ => {}
            }
            let answer = questions
                .ask("Which credentials do you want to leave out? * is a wildcard.", "")?;
            let patterns = Vec::from_iter(
                answer.split([' ', ',']).filter(|word| !word.is_empty()).map(str::to_owned),
            );
            let _ = self.complete(&mut proposal, &patterns, &path, &common).inspect_err(log::error);
        }
        create(&path, &proposal.draft.text())?;
        write_stdout(&report::line(format_args!("Wrote {}", path.display())).into())?;
        if !proposal.wiring.is_empty() && questions.confirm("Run these setup commands?")? {
            wiring::run(&proposal.wiring, &common)?;
        }
        let mut next = String::from("Next, run `freshcred login --all`");
        if proposal.draft.text().contains("method = \"stored\"") {
            next += ", and `vault login` as before";
        }
        if !self.include.is_empty() {
            next += ". If a cluster was left out above, then run `freshcred setup --all`";
        }
        Ok(format!("{next}. `freshcred doctor` checks the result.\n").into())
    }

    /// Leaves credentials out, checks the rest, and shows it with its wiring.
    fn complete(
        &self,
        proposal: &mut Proposal,
        without: &[String],
        path: &Path,
        common: &Common,
    ) -> Result<()> {
        proposal.leave_out(without)?;
        let from_config = proposal.draft.read(path, wiring::of_config)?;
        if self.include.is_empty() {
            proposal.wiring.retain(|call| call.consumer != "aws");
            proposal.wiring.extend(from_config.into_iter().filter(|call| call.consumer == "aws"));
        } else {
            proposal.wiring = from_config;
        }
        write_stdout(&proposal.summary(path, common)?.into())
    }

    fn add_includes(
        &self,
        path: &Path,
        old: &str,
        proposal: &Proposal,
        questions: &Questions,
        common: &Common,
    ) -> Result<Output> {
        let text = include::add(path, old, &proposal.draft)?;
        let includes = proposal.draft.includes.join(" and ");
        let plan = format!(
            "{} will include {includes}, and then `freshcred setup --all` runs.",
            path.display()
        );
        write_stdout(&report::line(plan).into())?;
        if self.dry_run {
            return Ok(report::ending(true).into());
        }
        if !questions.confirm("Do that?")? {
            return Ok("Nothing was written.\n".into());
        }
        if text != old {
            let target = os::link_target(path)?;
            os::rewrite(&target, text.as_bytes())
                .map_err(|error| Error::io("write", &target, &error))?;
        }
        let output = consumers::setup_all(SetupFlags::default(), common)?;
        write_stdout(&output.stdout)?;
        let next = "Next, run `freshcred login --all`. `freshcred doctor` checks the result.\n";
        Ok(Output { code: output.code, ..next.into() })
    }

    /// Where the config goes. Fails if there is one already, except in a dry run or with `--include`.
    fn config_path(&self, common: &Common, notes: &mut Vec<String>) -> Result<PathBuf> {
        let paths = match common.clone().completed()?.config {
            Some(named) => vec![from_user(&named)?],
            None if os::config_home().is_none() => Vec::new(),
            None => config::usual_paths(),
        };
        let (own, machines) = paths.split_first().ok_or_else(paths::no_home)?;
        if own.is_file() && !self.include.is_empty() {
            return Ok(own.clone());
        }
        if own.symlink_metadata().is_ok() {
            if !self.dry_run {
                return Err(exists(own));
            }
            notes.push(format!("{} exists, so only a dry run is possible", own.display()));
        }
        for hidden in machines.iter().filter(|path| path.exists() && !self.include.contains(path)) {
            let hidden = hidden.display();
            notes.push(format!(
                "the new config will be read in place of {hidden}; to use both, add `--include {hidden}`"
            ));
        }
        Ok(own.clone())
    }
}

/// Writes a new private file.
fn create(path: &Path, text: &str) -> Result<()> {
    os::create_once(path, text.as_bytes()).map_err(|error| Error::io("write", path, &error))?;
    // Another one may have appeared while the questions were open.
    if os::read_text(path)?.as_deref() == Some(text) { Ok(()) } else { Err(exists(path)) }
}

fn exists(path: &Path) -> Error {
    Error::config(format!("{} exists, and init never overwrites a config", path.display()))
        .hint("add --dry-run to see what to copy into it, or name a new file with --config")
}
