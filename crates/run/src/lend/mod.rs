//! A run that lends its sets. [`Loan`] decides all that a borrower gets. Of a request it takes only a
//! name to look up, and nothing that could choose an identity, a server or a scope.

mod grants;
mod offer;
mod place;
mod record;
mod terms;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use freshcred_core::engine::healing::Feedback;
use freshcred_core::engine::{Answer, Context, Question, Served};
use freshcred_core::history::Refusal;
use freshcred_core::{
    Definition, Error, Fields, Force, Part, Result, Secret, Value, duration, mutex,
};
use freshcred_net::listener::Handlers;

use self::grants::Grants;
pub use self::offer::Offer;
pub(crate) use self::offer::{decode_files, encode_files};
pub use self::place::Place;
pub(crate) use self::record::Record;
pub use self::record::Summary;
pub use self::terms::{Borrower, Lending, Terms};
use crate::alarm::Alarm;
use crate::as_file::LentFiles;
use crate::lifecycle::Event;
use crate::restart::Starts;
use crate::scheduler::Task;
use crate::shared::{Message, Run};
use crate::supplier;
use crate::supply::Supply;
use crate::wiring::Wiring;

pub struct Loan {
    run: Arc<Run>,
    record: Arc<Record>,
    starts: Arc<Starts>,
    lending: Lending,
    /// The credentials in variables and files, each with the only parts that those have.
    in_values: BTreeMap<String, (Arc<Definition>, Vec<Part>)>,
    /// The credentials whose clients run a program.
    supplies: BTreeMap<String, Arc<Supply>>,
    files: Arc<Mutex<LentFiles>>,
    pub(crate) handlers: Arc<Handlers>,
    proxy_secret: String,
}

/// What a borrower gets for a name.
pub enum Lent {
    Answer(Answer),
    Supply(Arc<Supply>),
}

/// The task that ends a loan when its time is over.
struct End {
    loan: Option<Arc<Loan>>,
    alarm: Alarm,
}

impl Loan {
    /// Opens the socket. `values` are those of the variables and files, and `names` those of all the
    /// run's credentials.
    pub(crate) fn begin<'v>(
        wiring: Wiring,
        starts: &Arc<Starts>,
        values: impl Iterator<Item = &'v Value>,
        files: Arc<Mutex<LentFiles>>,
        names: &[String],
    ) -> Result<()> {
        let Wiring { run, lending, on_socket: supplies, mut handlers, proxy, .. } = wiring;
        let lending = lending.expect("the run lends");
        let mut in_values = BTreeMap::<_, (_, Vec<_>)>::new();
        for value in values.flat_map(|value| value.undecoded().parts()) {
            if let Value::Credential { definition, part } = value {
                let entry = in_values.entry(definition.name.clone());
                entry.or_insert_with(|| (Arc::clone(definition), Vec::new())).1.push(part.clone());
            }
        }
        for definition in starts.values.from.iter().flat_map(|each| each.value().credentials()) {
            in_values
                .entry(definition.name.clone())
                .or_insert_with(|| (Arc::clone(definition), Vec::new()));
        }
        let mut proxy_secret =
            proxy.map(|(_, secret)| secret.expose().to_owned()).unwrap_or_default();
        if let Borrower::OfLoan(outer, _) = &lending.terms.borrower {
            (handlers.proxy, proxy_secret) =
                (outer.handlers.proxy.clone(), outer.proxy_secret.clone());
        }
        let record = Arc::clone(&lending.record);
        record.note_loans(names);
        let (starts, handlers) = (Arc::clone(starts), Arc::new(handlers));
        let loan = Arc::new(Self {
            run,
            record,
            starts,
            lending,
            in_values,
            supplies,
            files,
            handlers,
            proxy_secret,
        });
        let (run, Lending { terms, began, .. }) = (&loan.run, &loan.lending);
        *mutex::lock(&run.loan) = Some(Arc::clone(&loan));
        if let Some(limit) = terms.limit {
            let mut alarm = Alarm::new(run.engine.host.clone());
            alarm.set_within(limit.saturating_sub(run.engine.host.elapsed(*began)));
            run.scheduler.add(End { loan: Some(Arc::clone(&loan)), alarm });
        }
        terms.socket.as_ref().map_or(Ok(()), |place| place.serve(run))
    }

    /// Finds what a borrower asks for. This may wait for an approval, while `is_wanted` holds.
    pub fn find(
        self: &Arc<Self>,
        question: &Question,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Lent> {
        let name = &question.name;
        if question.demand.force == Force::Replace {
            return Err(Error::usage("a borrower cannot have a credential replaced")
                .hint("leave out --refresh"));
        }
        if self.lending.grants.has(name) {
            return self.grant(name, question.timeout, is_wanted)?.find(question, is_wanted);
        }
        self.ensure_open()?;
        if let Some(supply) = self.supplies.get(name) {
            supply.ensure_for(&question.server)?;
            return Ok(Lent::Supply(Arc::clone(supply)));
        }
        let (definition, parts) = self.in_values.get(name).ok_or_else(|| self.refuse(name))?;
        let mut answer = self.obtain(definition).map_err(|error| self.hide(error).about(name))?;
        let exports = |field: &str| self.starts.is_exported_by_from(name, field);
        // `token` may only repeat another field.
        let token = answer.fields.get(Fields::TOKEN).map(Secret::expose);
        let exports_token = answer
            .fields
            .iter()
            .any(|(field, value)| Some(value.expose()) == token && exports(field));
        let is_lent = |field: &str| {
            parts.iter().any(|part| part.field().is_none_or(|own| own == field))
                || if field == Fields::TOKEN { exports_token } else { exports(field) }
        };
        let lent = answer.fields.iter().filter(|(field, _)| is_lent(field));
        answer.fields =
            lent.fold(Fields::default(), |all, (field, value)| all.with(field, value.clone()));
        self.record.note_use([definition]);
        Ok(Lent::Answer(answer))
    }

    /// The loan of a credential under `on_approval`, once a person has approved it.
    pub(crate) fn grant(
        self: &Arc<Self>,
        name: &str,
        timeout: Option<Duration>,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Arc<Self>> {
        self.ensure_open()?;
        if !self.lending.grants.has(name) {
            return Err(self.refuse(name));
        }
        Grants::wait_for(self, name, timeout, is_wanted).map_err(|error| error.about(name))
    }

    /// As [`Self::grant`], if it is approved now.
    pub(crate) fn granted(&self, name: &str) -> Option<Arc<Self>> {
        self.lending.grants.current(name)
    }

    /// Fails unless an answer lasts as long as the borrower has asked.
    pub(crate) fn ensure_life(&self, answer: Answer, question: &Question) -> Result<Answer> {
        let left = answer.stated_expiry().map(|end| end.since(self.run.engine.now()));
        match left.filter(|left| *left < question.demand.min_ttl) {
            Some(left) => {
                Err(Error::other(format!("the lender's has only {} left", duration::format(left)))
                    .about(&question.name)
                    .hint("lower --min-ttl"))
            }
            None => Ok(answer),
        }
    }

    /// Fails once the loan's time is over, even if its run has been suspended until just now.
    pub(crate) fn ensure_open(&self) -> Result<()> {
        let (host, Lending { terms, began, .. }) = (&self.run.engine.host, &self.lending);
        let is_over = terms.limit.is_some_and(|limit| host.elapsed(*began) >= limit);
        let is_withdrawn = || match &terms.borrower {
            Borrower::OfLoan(_, approval) => {
                approval.upgrade().and_then(|own| own.answer()).unwrap_or_default().is_zero()
            }
            _ => false,
        };
        if is_over || is_withdrawn() || host.is_cancelled() { Err(has_ended()) } else { Ok(()) }
    }

    /// Ends the loans that were approved, and waits until they are revoked.
    pub fn end_approvals(&self) {
        self.lending.grants.end_approved(&self.run);
    }

    /// As [`Self::end_approvals`], and also waits until each request is withdrawn. The run must have
    /// been cancelled.
    pub(crate) fn end_grants(&self) {
        self.lending.grants.end_all(&self.run);
    }

    fn obtain(&self, definition: &Arc<Definition>) -> Result<Answer> {
        let holder = format!("borrower {}", definition.name);
        let engine = self.run.registration.engine_for(&holder);
        let no_probe = |_: &mut Context, _: &Served| Ok(Feedback::Accepted);
        let (answer, sources) =
            supplier::from_engine(&engine, definition, &Question::default(), &no_probe)?;
        self.run.people.ensure_same(&sources)?;
        self.run.hand_over(&holder, &sources);
        Ok(answer)
    }

    /// The same error whether or not the config has the name.
    fn refuse(&self, name: &str) -> Error {
        self.record.note_refusal(name, Refusal::NotLent);
        Error::refused("it is not lent, or not in this way")
            .about(name)
            .hint("its owner can put it in a variable of the lent set, or under `on_approval`")
    }

    /// Shows an error to the person, and returns one for the borrower.
    fn hide(&self, error: Error) -> Error {
        self.run.warn(format_args!("a borrower gets no answer: {error:#}"));
        self.run.for_command(error)
    }
}

pub(crate) fn has_ended() -> Error {
    Error::refused("the loan has ended").hint("ask its owner to lend or approve it again")
}

impl Task for End {
    fn alarm(&self) -> &Alarm {
        &self.alarm
    }

    fn is_due(&self) -> bool {
        self.loan.as_ref().is_some_and(|loan| loan.ensure_open().is_err())
    }

    fn is_finished(&self) -> bool {
        self.loan.is_none()
    }

    fn work(&mut self) {
        let Some(loan) = self.loan.take() else { return };
        let is_outer = loan.record.is_of(&loan.run);
        if is_outer && !loan.run.engine.host.is_cancelled() {
            loan.record.say("the loan's time is over; --for sets it");
        }
        loan.run.messages.post(Message::Event(Event::TimeUp));
    }
}
