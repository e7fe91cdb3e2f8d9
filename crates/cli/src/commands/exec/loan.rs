//! Credentials in a running command's variables. Those cannot be changed, so only renewal helps.

use std::time::Duration;

use freshcred_core::engine::{Engine, Served};
use freshcred_core::{Kind, duration, log};

use crate::alarm::Alarm;

#[derive(Default)]
pub(super) struct Loans(Vec<Loan>);

struct Loan {
    served: Served,
    /// The variables that stop working when it does, until the user has been warned.
    variables: Vec<String>,
    alarm: Alarm,
}

impl Loans {
    /// Adds a credential, and before it the token that it dies with.
    pub(super) fn add(&mut self, engine: &Engine, variable: &str, mut served: Served) {
        if let Some(token) = engine.token_of(&served) {
            served.expires_at = served.held.expires_at;
            self.add(engine, variable, token);
        }
        if served.held.expires_at.is_none() && served.link.is_none() {
            return;
        }
        match self.0.iter_mut().find(|loan| loan.served.held.id == served.held.id) {
            Some(loan) if loan.variables.iter().any(|name| name == variable) => {}
            Some(loan) => loan.variables.push(variable.to_owned()),
            None => {
                let mut loan =
                    Loan { served, variables: vec![variable.to_owned()], alarm: Alarm::default() };
                loan.schedule();
                self.0.push(loan);
            }
        }
    }

    pub(super) fn served(&self) -> impl Iterator<Item = &Served> {
        self.0.iter().map(|loan| &loan.served)
    }

    /// The time until the next is due.
    pub(super) fn left(&self) -> Option<Duration> {
        self.0.iter().filter_map(|loan| loan.alarm.left()).min()
    }

    pub(super) fn tend(&mut self, engine: &Engine) {
        self.0.iter_mut().filter(|loan| loan.alarm.is_ringing()).for_each(|loan| loan.tend(engine));
    }
}

impl Loan {
    fn schedule(&mut self) {
        let Served { definition, held, .. } = &self.served;
        self.alarm.set(
            self.served
                .stated_expiry()
                .map(|expiry| definition.policy.refresh_at(held.issued_at, expiry, held.jitter)),
        );
    }

    fn tend(&mut self, engine: &Engine) {
        let outcome = engine.prolong(&mut self.served);
        let left = self.served.expires_at.unwrap_or_default().since(engine.now());
        let cause = match outcome {
            Ok(()) if self.served.held.renewable => return self.schedule(),
            Ok(()) => {
                self.alarm.set(None);
                "it cannot be renewed".to_owned()
            }
            Err(error) if error.kind == Kind::Unavailable && !left.is_zero() => {
                self.alarm.retry(self.served.expires_at);
                // A short outage is nobody's concern.
                if left > self.served.held.term / 6 && left > Duration::from_secs(2) {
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
