use std::time::Duration;

use clap::{Args, Subcommand};
use freshcred_core::{Demand, Error, Result, duration, log, text};
use freshcred_sources::rancher::{self, Found, IdleToken, Swept};

use crate::app::{Common, Inputs, Output, Serving};

/// Tokens between two lines of progress.
const PROGRESS_STEP: usize = 500;

/// Manage your tokens on a Rancher server
#[derive(Subcommand)]
#[command(after_help = "\
Example:
  freshcred rancher sweep prod --idle 30d")]
pub(crate) enum RancherCommand {
    Sweep(SweepCommand),
}

/// List your kubeconfig tokens that have been idle, and with --delete delete them
#[derive(Args)]
#[command(after_help = "\
No other kind of token is touched. If it is interrupted, run it again.

Examples:
  freshcred rancher sweep prod --idle 30d
  freshcred rancher sweep prod --idle 30d --delete")]
pub(crate) struct SweepCommand {
    /// A rancher credential of the config
    name: String,
    /// How long a token must have been unused
    #[arg(long, value_name = "DURATION", value_parser = idle)]
    idle: Duration,
    /// Delete them
    #[arg(long)]
    delete: bool,
}

impl RancherCommand {
    pub(crate) fn run(self, common: Common) -> Result<Output> {
        let Self::Sweep(sweep) = self;
        sweep.run(common)
    }
}

impl SweepCommand {
    fn run(self, common: Common) -> Result<Output> {
        let inputs = Inputs::load(common)?;
        let app = inputs.open(Serving::default().interactive()?)?;
        let definition = app.catalog.credential(&self.name)?;
        let source = definition.source_as::<rancher::Rancher>().ok_or_else(|| {
            Error::usage(format!("`{}` is a {} credential", self.name, definition.kind))
                .hint("name one with `source = \"rancher\"`")
        })?;
        app.engine
            .output(Demand::default(), |cx| {
                cx.on_behalf_of(&definition, |cx| rancher::Sweep::open(cx, source))
            })
            .and_then(|sweep| self.carry_out(&sweep))
            .map_err(|error| error.about(&self.name))
    }

    fn carry_out(&self, sweep: &rancher::Sweep) -> Result<Output> {
        let Found { idle: mut tokens, unknown } = sweep.find(self.idle)?;
        let total = tokens.len();
        log::say(format_args!(
            "kubeconfig tokens unused for {}: {total}",
            duration::format(self.idle)
        ));
        if unknown > 0 {
            log::say(format_args!(
                "kept, since Rancher may not have recorded their use: {unknown}; it does so from \
                 version 2.10, so sweep again once that has run for {}",
                duration::format(self.idle)
            ));
        }
        if tokens.is_empty() {
            return Ok(Output::default());
        }
        if !self.delete {
            log::say("nothing was deleted: add --delete for that");
            return Ok(table(&tokens).into());
        }
        let report = |count| log::say(format_args!("deleted {count} of {total}"));
        let Swept { deleted, in_use } = sweep.delete(&tokens, |count| {
            if count % PROGRESS_STEP == 0 && count < total {
                report(count);
            }
        })?;
        report(deleted);
        for name in &in_use {
            let name = text::printable(name);
            log::say(format_args!("{name} is kept: it has been used since it was listed"));
        }
        tokens.retain(|token| !in_use.contains(&token.name));
        Ok(Output { stdout: table(&tokens).into(), code: (deleted < tokens.len()).into() })
    }
}

fn table(tokens: &[IdleToken]) -> String {
    let width = tokens.iter().map(|token| token.name.len()).max().unwrap_or_default().min(80);
    let row = |name: &str, age: &str, used: &str| format!("{name:width$}  {age:8}  {used}\n");
    let rows = tokens.iter().map(|token| {
        let used = token.last_used.map(|ago| format!("{} ago", duration::format(ago)));
        let used = used.as_deref().unwrap_or("none recorded");
        row(&text::printable(&token.name), &duration::format(token.age), used)
    });
    std::iter::once(row("NAME", "AGE", "LAST USE")).chain(rows).collect()
}

fn idle(text: &str) -> Result<Duration, String> {
    match duration::parse(text)? {
        Duration::ZERO => {
            Err("zero, which would include tokens that are in use; give a time such as 30d"
                .to_owned())
        }
        span => Ok(span),
    }
}
