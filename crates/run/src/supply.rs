//! One credential that is kept current, for the clients that are told its fields and its expiry.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use freshcred_core::engine::{Answer, Context, Served, healing};
use freshcred_core::os::Process;
use freshcred_core::{Definition, Demand, Error, Fields, Result, Timestamp, Value, mutex};

use crate::kept::{Doubt, Kept, Made, Recipe};
use crate::shared::Run;

/// Fails for a credential that the command's clients could not use.
pub(crate) type Accept = Box<dyn Fn(&mut Context, &Served) -> Result<()> + Send + Sync>;

pub struct Supply {
    pub(crate) definition: Arc<Definition>,
    kept: Arc<Kept<()>>,
    /// The server that can be asked whether it accepts the credential, or null.
    server: serde_json::Value,
    probed_at: Mutex<Timestamp>,
}

impl Supply {
    /// Obtains the credential, and from then on refreshes it when it is due. Also returns all that
    /// went into it.
    pub(crate) fn start(
        run: &Arc<Run>,
        definition: &Arc<Definition>,
        server: serde_json::Value,
        accept: Accept,
    ) -> Result<(Arc<Self>, Vec<Served>)> {
        let (wanted, definition) = (Arc::clone(definition), Arc::clone(definition));
        let recipe = Recipe {
            subject: format!("`{}`", definition.name),
            values: vec![Value::field(&definition, Fields::TOKEN)],
            resolve: Box::new(move |cx| {
                let served = cx.credential(&wanted)?;
                accept(cx, &served).map_err(|error| error.about(&wanted.name))?;
                let stored = Vec::from_iter(cx.stored(&served.definition.name).cloned());
                Ok(Made { content: (), served: vec![served], stored })
            }),
        };
        let (kept, sources) = Kept::start(run, recipe)?;
        Ok((Arc::new(Self { definition, kept, server, probed_at: Mutex::default() }), sources))
    }

    /// The credential, unless it has expired.
    pub fn current(&self) -> Option<Answer> {
        self.kept.current().map(|made| self.answer(&made))
    }

    /// The credential. If it has expired, as after a suspend, this waits a while for the next one.
    pub async fn valid(&self) -> Result<Answer> {
        self.named(self.kept.valid().await).map(|made| self.answer(&made))
    }

    /// As [`Self::valid`], for a client that is given the credential itself. `caller` is a process
    /// that asks again early only when its server has rejected the credential.
    pub async fn for_client(&self, caller: Option<Process>) -> Result<Answer> {
        let record_and_compare = |made: &Made<()>| {
            let answer = self.answer(made);
            let is_repeat = caller.zip(made.stored.first()).is_some_and(|(caller, stored)| {
                healing::is_early_repeat(&self.kept.run.engine, caller, stored, answer.return_at)
            });
            (answer, is_repeat)
        };
        let made = self.named(self.kept.unrevoked().await)?;
        let (answer, is_repeat) = record_and_compare(&made);
        if !(is_repeat && self.take_turn_to_probe()) {
            return Ok(answer);
        }
        self.kept.refresh(Some(self.probe(made.stored[0].clone()))).await;
        self.named(self.kept.valid().await).map(|made| record_and_compare(&made).0)
    }

    /// Asks the issuer whether the credential still works, and replaces it if not.
    pub async fn recheck(&self) {
        self.kept.refresh(Some(ask_issuer())).await;
    }

    /// As [`Self::recheck`], but does not wait for the outcome.
    pub fn doubt(&self) {
        self.kept.ask_for_refresh(Some(ask_issuer()));
    }

    /// Fails if a client says that it will send the credential to another server than its own.
    pub(crate) fn ensure_for(&self, server: &serde_json::Value) -> Result<()> {
        let addresses = [server, &self.server]
            .map(|server| Some(server["server"].as_str()?.trim_end_matches('/')));
        match addresses {
            [Some(theirs), Some(own)] if theirs != own => self.named(Err(Error::config(format!(
                "it is for {own}, but the caller names another server"
            ))
            .hint("leave out --server, and use the kubeconfig that freshcred has written"))),
            _ => Ok(()),
        }
    }

    /// How long a client can still use an answer.
    pub fn time_left(&self, answer: &Answer) -> Duration {
        answer.return_at.unwrap_or_default().since(self.kept.run.engine.now())
    }

    fn named<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| error.about(&self.definition.name))
    }

    fn answer(&self, made: &Made<()>) -> Answer {
        let (served, now) = (&made.served[0], self.kept.run.engine.now());
        let return_at = Some(return_at(served.refresh_at, self.kept.expiry_of(made), now));
        Answer { return_at, expires_at: return_at, ..Answer::of(served, now) }
    }

    /// Presents the credential to the client's own server, or else to the issuer.
    fn probe(&self, stored: Served) -> Doubt {
        let (frontend, server) = (Arc::clone(&self.kept.run.frontend), self.server.clone());
        Box::new(move |engine| {
            let probe = |cx: &mut Context, served: &Served| {
                frontend.probe(cx, &server, &served.credential.fields)
            };
            // If this fails, so does the refresh, which then says why.
            let _ = healing::recheck(engine, &stored, server.is_object().then_some(&probe));
            Demand::default()
        })
    }

    /// Some clients ask again all the time, and must not each wait for a refresh.
    fn take_turn_to_probe(&self) -> bool {
        let (mut probed_at, now) = (mutex::lock(&self.probed_at), self.kept.run.engine.now());
        let is_due = now >= *probed_at + healing::PROBE_PAUSE;
        if is_due {
            *probed_at = now;
        }
        is_due
    }
}

fn ask_issuer() -> Doubt {
    Box::new(|_| Demand { recheck: true, ..Demand::default() })
}

/// The expiry to tell a client: half way between the refresh and the real expiry. By then the next
/// credential is there, and a request that is under way still has time. For a credential that
/// never expires, it is an hour from now.
fn return_at(refresh_at: Option<Timestamp>, end: Option<Timestamp>, now: Timestamp) -> Timestamp {
    let Some(end) = end else { return now + Duration::from_secs(3600) };
    let from = refresh_at.map_or(now, |refresh| refresh.max(now));
    let early = Timestamp::from_seconds((from + end.since(from) / 2).seconds());
    // Clients read whole seconds, and some refuse a time that has passed.
    if early > now + Duration::from_secs(1) { early } else { end }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_comes_back_after_the_refresh_and_never_at_a_time_that_has_passed() {
        let at = Timestamp::from_seconds;
        for (refresh, end, now, told) in [
            (Some(600), Some(900), 0, 750),
            (Some(600), Some(900), 800, 850),
            (Some(600), Some(900), 899, 900),
            (None, Some(900), 0, 450),
            (None, None, 5, 3605),
        ] {
            assert_eq!(return_at(refresh.map(at), end.map(at), at(now)), at(told));
        }
    }
}
