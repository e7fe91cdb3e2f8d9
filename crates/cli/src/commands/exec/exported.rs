//! Credentials in a running command's variables. Those cannot be changed, so only renewal helps.

use std::time::Duration;

use freshcred_core::engine::{Engine, Served};
use freshcred_core::{Kind, duration, log};

use crate::alarm::Alarm;
use crate::crew::{Chore, Crew};

/// A renewal spends nothing, so one that hangs is cut off and tried again.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(5);

pub(super) struct Loans {
    engine: Engine,
    loans: Vec<Loan>,
}

struct Loan {
    engine: Engine,
    served: Served,
    /// The variables that stop working when it does, until the user has been warned.
    variables: Vec<String>,
    alarm: Alarm,
}

impl Loans {
    pub(super) fn new(engine: Engine) -> Self {
        Self {
            engine: Engine { timeout: Some(engine.timeout().min(LONGEST_ATTEMPT)), ..engine },
            loans: Vec::new(),
        }
    }

    /// Adds a credential, and before it the token that it dies with.
    pub(super) fn add(&mut self, variable: &str, mut served: Served) {
        if let Some(token) = self.engine.token_of(&served) {
            served.expires_at = served.held.expires_at;
            self.add(variable, token);
        }
        if served.held.expires_at.is_none() && served.link.is_none() {
            return;
        }
        match self.loans.iter_mut().find(|loan| loan.served.held.id == served.held.id) {
            Some(loan) if loan.variables.iter().any(|name| name == variable) => {}
            Some(loan) => loan.variables.push(variable.to_owned()),
            None => {
                let mut loan = Loan {
                    engine: self.engine.clone(),
                    served,
                    variables: vec![variable.to_owned()],
                    alarm: Alarm::default(),
                };
                loan.schedule();
                self.loans.push(loan);
            }
        }
    }

    pub(super) fn assign(self, crew: &mut Crew) {
        self.loans.into_iter().for_each(|loan| crew.add(loan));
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
}

impl Chore for Loan {
    fn alarm(&self) -> &Alarm {
        &self.alarm
    }

    fn work(&mut self) {
        let engine = &self.engine;
        let outcome = engine.renew_lent(&mut self.served);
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
