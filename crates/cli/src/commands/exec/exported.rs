//! Credentials in a running command's variables. Those cannot be changed, so only renewal helps.

use std::time::Duration;

use freshcred_core::engine::{Engine, Served, exported};
use freshcred_core::{Kind, duration, log};

use crate::keepalive::{Alarm, Task};

/// A renewal spends nothing, so one that hangs is cut off and tried again.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(5);

pub(super) struct ExportedCredential {
    engine: Engine,
    served: Served,
    /// The variables that stop working when it does, until the user has been warned.
    variables: Vec<String>,
    alarm: Alarm,
}

/// Adds a variable's credential to `all`, and before it the parent token whose expiry would end it.
pub(super) fn add(
    all: &mut Vec<ExportedCredential>,
    engine: &Engine,
    variable: &str,
    mut served: Served,
) {
    if let Some(token) = exported::token_of(engine, &served) {
        served.expires_at = served.credential.expires_at;
        add(all, engine, variable, token);
    }
    if served.credential.expires_at.is_none() && served.link.is_none() {
        return;
    }
    match all.iter_mut().find(|known| known.served.credential.id == served.credential.id) {
        Some(known) if known.variables.iter().any(|name| name == variable) => {}
        Some(known) => known.variables.push(variable.to_owned()),
        None => all.push(ExportedCredential::new(engine, variable, served)),
    }
}

impl ExportedCredential {
    fn new(engine: &Engine, variable: &str, served: Served) -> Self {
        let (engine, variables) =
            (engine.with_timeout_at_most(LONGEST_ATTEMPT), vec![variable.to_owned()]);
        let mut credential = Self { engine, served, variables, alarm: Alarm::default() };
        credential.schedule();
        credential
    }

    fn schedule(&mut self) {
        let Served { definition, credential, .. } = &self.served;
        let refresh_at =
            |expiry| definition.policy.refresh_at(credential.issued_at, expiry, credential.jitter);
        self.alarm.set(self.served.stated_expiry().map(refresh_at));
    }
}

impl Task for ExportedCredential {
    fn alarm(&self) -> &Alarm {
        &self.alarm
    }

    fn work(&mut self) {
        let engine = &self.engine;
        let outcome = exported::renew(engine, &mut self.served);
        let left = self.served.expires_at.unwrap_or_default().since(engine.now());
        let cause = match outcome {
            Ok(()) if self.served.credential.renewable => return self.schedule(),
            Ok(()) => {
                self.alarm.set(None);
                "it cannot be renewed".to_owned()
            }
            // Any failure may pass, so it goes on until the credential has ended.
            Err(error) if error.kind != Kind::Rejected && !left.is_zero() => {
                self.alarm.retry(self.served.expires_at);
                let near = (self.served.credential.initial_ttl / 6).max(Duration::from_secs(2));
                if left > near && error.kind != Kind::Refused {
                    return;
                }
                format!("renewal is failing: {}", error.message)
            }
            Err(error) => {
                self.alarm.set(None);
                format!("renewal failed: {}", error.message)
            }
        };
        if !self.variables.is_empty() {
            let (variables, name) =
                (std::mem::take(&mut self.variables).join(", "), &self.served.definition.name);
            log::warn(format_args!(
                "{variables} will stop working within {}: `{name}` expires, and {cause}",
                duration::format(left)
            ));
        }
    }
}
