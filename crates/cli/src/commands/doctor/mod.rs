//! `freshcred doctor`. Each module looks at one area, and changes nothing.

mod aws;
mod config;
mod docker;
mod findings;
mod git;
mod kube;
mod kuberc;
mod online;
mod shell;
mod terraform;
mod vault;

use std::time::Duration;

use clap::Args;
use freshcred_core::{Definition, Result, duration, os};

use self::findings::{Findings, Level};
use crate::app::{App, Inputs};
use crate::last_error::LastError;
use crate::options::{Common, Interactive};
use crate::outcome::Reply;
use crate::wiring::{Consumer, arguments};

/// Check the config, the cache and each consumer's wiring, and say how to fix what is wrong
#[derive(Args)]
#[command(after_help = "\
It mints nothing and prints no secret. It exits 1 if it finds a problem.
Run it in the shell and the folder where things go wrong: it looks at their variables and files.

Examples:
  freshcred doctor
  freshcred doctor --online
  freshcred doctor --json")]
pub(crate) struct Doctor {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Also try each issuer's address, TLS and clock, with no credential
    #[arg(long)]
    online: bool,
}

impl Doctor {
    pub(crate) fn run(self, common: Common) -> Result<Reply> {
        let common = common.completed()?;
        let mut findings = Findings::default();
        // The consumers are looked at even if the config is broken.
        let inputs = Inputs::load(common.clone());
        let empty = Inputs { options: common, document: Default::default() };
        let opened =
            inputs.as_ref().map_err(Clone::clone).and_then(|own| own.open(Interactive::Never));
        let has_config = opened.is_ok();
        let app = match opened {
            Ok(app) => {
                findings.area("config", |findings| config::check(&app, findings));
                findings.area("cache", |findings| config::check_cache(&app, findings));
                app
            }
            Err(error) => {
                findings.area("config", |_| Err(error));
                empty.open(Interactive::Never)?
            }
        };
        Consumer::ALL.into_iter().for_each(|consumer| check(&app, consumer, &mut findings));
        findings.area("shell", |findings| shell::check(&app, findings));
        if self.online {
            findings.area("online", |findings| online::check(&app, findings));
        }
        if !has_config {
            // These compare the wiring with what is in the config.
            findings.withdraw(&["credential", "other-config", "no-token", "no-hosts", "no-login"]);
        }
        let text = if self.json { findings.json() } else { findings.text(Level::Ok) };
        Ok(Reply { stdout: text.into(), code: findings.has_problem().into() })
    }
}

/// What would still keep a consumer from working.
pub(super) fn hazards(app: &App, consumer: Consumer) -> String {
    let mut findings = Findings::default();
    check(app, consumer, &mut findings);
    findings.text(Level::Warning)
}

fn check(app: &App, consumer: Consumer, findings: &mut Findings) {
    let check = match consumer {
        Consumer::Kube => kube::check,
        Consumer::Vault => vault::check,
        Consumer::Terraform => terraform::check,
        Consumer::Git => git::check,
        Consumer::Docker => docker::check,
        Consumer::Aws => aws::check,
    };
    findings.area(consumer.name(), |findings| check(app, findings));
}

/// Reports a wired `--config` that is not there. `rest` completes the `setup` that drops it.
fn lacks_config(label: &str, words: &[String], rest: &str, findings: &mut Findings) -> bool {
    let Some(path) = arguments::dead_config(words) else { return false };
    let message = format!("{label} passes --config {}, which does not exist", path.display());
    let fix = format!("run {}, with --config if the file has moved", findings.setup(rest));
    findings.problem("no-config", message, fix);
    true
}

fn last_error(helper: &str, findings: &mut Findings) {
    let Some(LastError { at, host, error }) = LastError::of(helper) else { return };
    let ago = duration::format(os::now().wall.since(at));
    let host = host.map(|host| format!(" for {host}")).unwrap_or_default();
    let message = format!("the helper failed{host} {ago} ago, which {helper} hides: {error}");
    let fix = error.hint.unwrap_or_else(|| "correct that".to_owned());
    findings.warning("last-error", message, format!("{fix}; the next success clears this"));
}

/// Whether the cached credential is still served with less than `margin` left.
fn runs_low(app: &App, definition: &Definition, margin: Duration) -> bool {
    let engine = app.home_of(&definition.name);
    let reports = engine.reports(Some(&definition.shelf()), |_| definition.policy);
    let mut times = reports.iter().filter_map(|report| report.expires_at.zip(report.refresh_at));
    definition.policy.min_ttl < margin && times.any(|(end, refresh)| end.since(refresh) < margin)
}
