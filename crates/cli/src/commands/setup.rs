//! `freshcred setup`. Each consumer's module changes files in memory; nothing is written until
//! all of them have been read and changed.

mod aws;
mod cluster;
mod hosts;
mod journal;
mod kube;
mod report;
mod terraform;
mod undo;
mod vault;
mod wrap;

use clap::{Args, Subcommand};
use freshcred_core::{Error, Result};
use serde_json::Value;

use self::journal::{Journal, Subject};
use self::undo::{Earlier, Selection};
use super::doctor;
use crate::app::{self, App, Inputs};
use crate::dotfile::Dotfile;
use crate::options::{Common, Interactive};
use crate::outcome::Reply;
use crate::wiring::{self, Consumer, arguments};

/// Wire kubectl, Vault, Terraform, git, docker or AWS to freshcred
#[derive(Args)]
#[command(after_help = "\
It shows each change, keeps everything else in the file, and can be run twice.

Examples:
  freshcred setup kube --wrap
  freshcred setup vault --dry-run
  freshcred setup terraform --undo")]
pub(crate) struct Setup {
    #[command(subcommand)]
    target: Target,
    /// Show the change, and write nothing
    #[arg(long, global = true)]
    dry_run: bool,
    /// Take back what setup has changed
    #[arg(long, global = true)]
    undo: bool,
    /// Replace another helper, or another login; with --undo, overwrite later changes
    #[arg(long, global = true)]
    force: bool,
}

#[derive(Subcommand)]
enum Target {
    Kube(Box<kube::Kube>),
    Vault(vault::Vault),
    /// Make freshcred the credentials helper of Terraform and OpenTofu
    #[command(after_help = "\
It serves the hosts of [helpers.terraform].

Examples:
  freshcred setup terraform
  freshcred setup terraform --force    in place of another helper")]
    Terraform,
    /// Make freshcred git's credential helper for the hosts of [helpers.git]
    #[command(after_help = "\
Examples:
  freshcred setup git
  freshcred setup git --undo")]
    Git,
    /// Make freshcred docker's credential helper for the registries of [helpers.docker]
    #[command(after_help = "\
Examples:
  freshcred setup docker
  freshcred setup docker --dry-run")]
    Docker,
    Aws(aws::Aws),
}

/// What each consumer's module works with.
struct Job<'a> {
    app: &'a App<'a>,
    force: bool,
    /// What a helper needs to find the same config and cache.
    flags: Vec<String>,
    notes: Vec<String>,
}

impl Setup {
    pub(crate) fn run(self, common: Common) -> Result<Reply> {
        let mut subject = self.subject();
        if self.undo {
            return undo::run(&Selection::new(subject, &self.target)?, self.dry_run, self.force);
        }
        let is_shared = matches!(&self.target, Target::Kube(kube) if kube.print);
        let flags = flags(&common, is_shared)?;
        let inputs = Inputs::load(common)?;
        let app = inputs.open(Interactive::Auto)?;
        let job = &mut Job { app: &app, force: self.force, flags, notes: Vec::new() };
        if let Target::Kube(kube) = &self.target
            && kube.print
        {
            return kube.document(job).map(Reply::from);
        }

        let mut journal = Journal::open(!self.dry_run)?;
        let mut files = match &self.target {
            Target::Kube(kube) => kube.change(job, &mut subject.earlier),
            Target::Vault(vault) => vault.change(job),
            Target::Terraform => terraform::change(job),
            Target::Git => hosts::git(job),
            Target::Docker => hosts::docker(job),
            Target::Aws(aws) => aws.change(job),
        }?;
        files.retain(|file| !file.edits.is_empty());
        let mut shown = report::changes(&files, self.dry_run);
        if !self.dry_run {
            files.iter().try_for_each(Dotfile::ensure_writable)?;
            files.iter().try_for_each(|file| journal.commit(&subject, file))?;
        }
        shown.extend(job.notes.iter().map(|note| report::line(format_args!("note: {note}"))));
        if !self.dry_run {
            shown += &doctor::hazards(&app, subject.consumer);
        }
        Ok(shown.into())
    }

    fn subject(&self) -> Subject {
        let (consumer, name) = match &self.target {
            Target::Kube(kube) if kube.wrap => (Consumer::Kube, Some(wrap::SUBJECT.to_owned())),
            Target::Kube(kube) => (Consumer::Kube, kube.name.clone()),
            Target::Vault(vault) => (Consumer::Vault, vault.openbao.then(|| "--openbao".into())),
            Target::Terraform => (Consumer::Terraform, None),
            Target::Git => (Consumer::Git, None),
            Target::Docker => (Consumer::Docker, None),
            Target::Aws(aws) => (Consumer::Aws, aws.name.clone()),
        };
        Subject { consumer, name, earlier: Earlier::default() }
    }
}

impl Job<'_> {
    /// Must come before changing anything that is somebody else's.
    fn replace(&self, file: &Dotfile, what: impl std::fmt::Display) -> Result<()> {
        if self.force {
            return Ok(());
        }
        Err(Error::config(format!("{}: {what}", file.path.display()))
            .hint("nothing was changed; --force replaces it, and --undo brings it back"))
    }

    /// A credential of the config, whose name can stand on a command line.
    fn credential<'n>(&self, name: Option<&'n str>) -> Result<&'n str> {
        let name = name.ok_or_else(|| {
            let names = self.app.catalog.names("credential");
            Error::usage("it needs the NAME of a credential")
                .hint(freshcred_core::text::suggest("", names))
        })?;
        self.app.catalog.credential(name)?;
        if name.starts_with('-') || name.contains(char::is_control) {
            return Err(Error::usage(format!("`{name}` cannot be passed as an argument"))
                .hint("rename the credential"));
        }
        Ok(name)
    }

    /// A wired list of arguments, with this command's flags and no dead config.
    fn mended(&mut self, args: &Value) -> Value {
        let Some(found) = arguments::of(args) else { return args.clone() };
        if let Some(dead) = arguments::dead_config(&found) {
            self.notes.push(format!("--config {} is dropped: it does not exist", dead.display()));
        }
        let mut words = found.clone();
        arguments::mend(&mut words, &self.flags);
        if words == found { args.clone() } else { words.into() }
    }

    fn note_no_arguments(&mut self, consumer: &str) {
        if !self.flags.is_empty() {
            self.notes.push(format!(
                "{consumer} passes a helper no arguments: export FRESHCRED_CONFIG or \
                 FRESHCRED_CACHE_DIR where it runs"
            ));
        }
    }
}

/// A config that a variable names is passed on too: without it, no helper would work. Not so in
/// what is shared, where it would be a path of somebody else's machine.
fn flags(common: &Common, is_shared: bool) -> Result<Vec<String>> {
    let config = if is_shared { common.config.clone() } else { common.clone().completed()?.config };
    let given = [("--config", config), ("--cache-dir", common.cache_dir.clone())];
    let mut flags = Vec::new();
    for (flag, path) in given {
        if let Some(path) = path {
            flags.extend([flag.to_owned(), wiring::path_text(&app::from_user(&path)?)?]);
        }
    }
    Ok(flags)
}
