//! What a run is told of the config, the person and the vendors.

use std::io::{self, IsTerminal as _};
use std::sync::Arc;
use std::time::Duration;

use freshcred_core::config::Document;
use freshcred_core::engine::Context;
use freshcred_core::engine::healing::Feedback;
use freshcred_core::maintenance::{Lookup, RevokeReport};
use freshcred_core::{Definition, Error, Fields, Result, Secret, log, os, text};
use freshcred_run::lend::Summary;
use freshcred_run::{Frontend, Plan};
use freshcred_sources::kubernetes::cluster;

use crate::app::config;
use crate::commands::{job_log, revoke};
use crate::sets::EnvSet;

/// If nobody answers a question within this time, the run goes on as if the answer were no.
const TIME_TO_ANSWER: Duration = Duration::from_secs(30);

/// It has the config as it was when the run began.
pub(super) struct CommandLine(pub(super) Arc<Document>);

impl Frontend for CommandLine {
    fn with_config(&self, work: &mut dyn FnMut(Lookup)) {
        let catalog = config::parse(&self.0).ok();
        work(&|name| catalog.as_ref()?.definition(name));
    }

    fn mask(&self, secrets: &[Secret]) -> Result<()> {
        job_log::mask(secrets).map(drop)
    }

    fn confirm(&self, question: &str, is_cancelled: &dyn Fn() -> bool) -> bool {
        let text = text::printable(&format!("{}: {question} [Y/n] ", log::program()));
        let prompt = os::Prompt { text: &text, is_secret: false, timeout: TIME_TO_ANSWER };
        let is_yes = |typed: Secret| "yes".starts_with(&typed.expose().trim().to_lowercase());
        io::stderr().is_terminal() && prompt.ask(is_cancelled).ok().flatten().is_some_and(is_yes)
    }

    fn probe(
        &self,
        cx: &mut Context,
        server: &serde_json::Value,
        fields: &Fields,
    ) -> Result<Feedback> {
        cluster::probe(cx, server, fields)
    }

    fn explain(&self, failure: &Error) {
        log::error(failure);
    }

    fn report(&self, outcome: RevokeReport, lookup: Lookup) {
        revoke::warn_of_survivors(&outcome, lookup);
    }

    fn summarize(&self, summary: &Summary) {
        let Summary { used, reached, refused, revoked, still_valid, .. } = summary;
        let lists = [
            ("used", used),
            ("reached", reached),
            ("refused", refused),
            ("revoked", revoked),
            ("still valid", still_valid),
        ];
        for (label, names) in lists.into_iter().filter(|(_, names)| !names.is_empty()) {
            let names = Vec::from_iter(names.iter().map(String::as_str));
            log::say_on_terminal(format_args!("{label}: {}", names.join(", ")));
        }
    }

    fn plan_for(&self, definition: &Arc<Definition>) -> Result<Plan> {
        let catalog = config::parse(&self.0)?;
        let mut set = EnvSet::of_credential(&catalog, definition);
        let refreshing = set.plan_refreshing(&catalog)?;
        Ok(Plan { refreshing, variables: set.take_variables(), ..Plan::default() })
    }
}
