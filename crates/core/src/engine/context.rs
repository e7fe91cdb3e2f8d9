//! What a source, or an output that is being built, may ask of the engine.

use std::any::Any;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::locking::{PERSON, PERSON_TIMEOUT, PLUGIN, Writer};
use super::{Demand, Force, Request, Served, earliest};
use crate::cache::Link;
use crate::{
    Definition, Error, Fields, Json, Kind, Life, Program, Result, SIZE_LIMIT, Secret, Timestamp,
    Value, duration, os, text,
};

/// Lists, for a child process, the credentials that are waiting for it.
pub(super) const PRODUCING: &str = "FRESHCRED_PRODUCING";

pub struct Context<'a> {
    pub(super) request: &'a Request,
    /// The credentials being worked on, outermost first. None for an output.
    subjects: Vec<Arc<Definition>>,
    pub(super) demand: Demand,
    /// An output's demand goes to what it names. A source's does not go to its parents.
    is_output: bool,
    pub(super) writer: Option<&'a mut Writer>,
    /// Each use of a credential, in order. Repeats are the very same credential.
    pub(super) used: Vec<Rc<Served>>,
    pub(super) has_asked: bool,
    pub(super) has_noted_refusal: bool,
}

impl<'a> Context<'a> {
    pub(super) fn for_output(request: &'a Request, demand: Demand) -> Self {
        let (subjects, used) = (Vec::new(), Vec::new());
        Self {
            request,
            subjects,
            demand,
            is_output: true,
            writer: None,
            used,
            has_asked: false,
            has_noted_refusal: false,
        }
    }

    pub(super) fn for_source(
        request: &'a Request,
        definition: &Arc<Definition>,
        demand: Demand,
        writer: Option<&'a mut Writer>,
    ) -> Self {
        Self {
            subjects: vec![Arc::clone(definition)],
            is_output: false,
            writer,
            ..Self::for_output(request, demand)
        }
    }

    pub fn credential(&mut self, definition: &Arc<Definition>) -> Result<Served> {
        self.wanted(definition).map(Rc::unwrap_or_clone)
    }

    /// A parent that the result may die with, and so must last as long, if it can.
    pub fn lasting_credential(&mut self, definition: &Arc<Definition>) -> Result<Served> {
        let demand = Demand {
            force: self.demand.force.min(Force::Retry),
            verify: false,
            doubt: false,
            ..self.demand
        };
        match self.resolve(definition, demand) {
            // The result may outlive it. If not, the caller finds that it is too short.
            Err(_) if !demand.min_ttl.is_zero() => {
                self.resolve(definition, Demand { min_ttl: Duration::ZERO, ..demand })
            }
            resolved => resolved,
        }
        .map(Rc::unwrap_or_clone)
    }

    pub fn value(&mut self, value: &Value) -> Result<Secret> {
        let secret = match value {
            Value::Text(text) => text.clone(),
            Value::Env { .. } | Value::File { .. } => self.request.input(value)?,
            Value::Command { program, .. } => self.command(program)?,
            Value::Credential { definition, field } => {
                self.wanted(definition)?.field(field)?.clone()
            }
            Value::Template(_) => {
                return Ok(self
                    .parts(value)?
                    .iter()
                    .map(Secret::expose)
                    .collect::<String>()
                    .into());
            }
        };
        self.conceal(&secret);
        Ok(secret)
    }

    /// The text of each of [`Value::parts`].
    pub fn parts(&mut self, value: &Value) -> Result<Vec<Secret>> {
        // Templates of templates would otherwise multiply without end.
        let mut room = SIZE_LIMIT;
        let fitting = |part| {
            let text = self.value(part)?;
            room = room.checked_sub(text.expose().len()).ok_or_else(|| {
                Error::config("a template comes to more than the limit of 4 MiB")
                    .hint("check the fields that it names")
            })?;
            Ok(text)
        };
        value.parts().iter().map(fitting).collect()
    }

    /// A value without outer white space.
    pub fn token(&mut self, value: &Value) -> Result<Secret> {
        let token = self.value(value)?.trimmed();
        let input = match value {
            _ if !token.expose().is_empty() => return Ok(token),
            Value::Env { name, .. } => format!("the variable {name}"),
            Value::File { path, .. } => format!("the file {}", path.display()),
            Value::Command { program, .. } => format!("the output of `{}`", program.label()),
            _ => return Ok(token),
        };
        Err(Error::config(format!("{input} is only white space")).hint("check whatever writes it"))
    }

    pub fn json(&mut self, json: &Json) -> Result<serde_json::Value> {
        Ok(match json {
            Json::Plain(plain) => plain.clone(),
            Json::Value(value) => self.value(value)?.expose().into(),
            Json::Array(elements) => {
                elements.iter().map(|element| self.json(element)).collect::<Result<_>>()?
            }
            Json::Object(members) => {
                let members =
                    members.iter().map(|(name, member)| Ok((name.clone(), self.json(member)?)));
                serde_json::Value::Object(members.collect::<Result<_>>()?)
            }
        })
    }

    /// Fails with [`Kind::Absent`] if a credential, or one of its parents, lacks an input.
    pub fn ensure_present(&self, definition: &Definition) -> Result<()> {
        self.request.identify(definition)?.absent.clone().map_or(Ok(()), Err)
    }

    /// Runs a command for its output.
    pub fn run(&mut self, program: &Program, env: &[(&str, Option<&str>)]) -> Result<Secret> {
        let engine = &self.request.engine;
        let mut producing = engine.host.var(PRODUCING).unwrap_or_default();
        producing.extend(
            self.request.producing.borrow().iter().flat_map(|settings| [settings.as_str(), ","]),
        );
        let env = [env, &[(PRODUCING, Some(producing.as_str()))]].concat();
        let interactive = self.has_person();
        let may_take_long = interactive && engine.timeout.is_none();
        self.request.describe_locks(may_take_long.then_some(PLUGIN));
        let timeout = if may_take_long { PERSON_TIMEOUT } else { engine.timeout() };
        self.request.snapshot.take();
        let output = os::run(&os::Run { program, env: &env, interactive, timeout });
        self.request.describe_locks(None);
        output
    }

    pub fn has_person(&self) -> bool {
        !self.request.is_worker && self.request.engine.host.has_person()
    }

    /// Runs a step that needs a person, if one is there. Other processes then wait for longer.
    pub fn ask_person<T>(&mut self, ask: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if !self.has_person() {
            return Err(Error::login_needed(
                self.name(),
                "it needs a login, and nobody is there to ask",
            ));
        }
        self.has_asked = true;
        if let Some(writer) = &mut self.writer {
            writer.entry.asking = true;
            writer.save();
        }
        self.request.describe_locks(Some(PERSON));
        let outcome = ask(self);
        self.request.describe_locks(None);
        outcome
    }

    /// What the source has kept from one credential to the next.
    pub fn kept(&self) -> Fields {
        self.writer.as_ref().map(|writer| writer.entry.kept.clone()).unwrap_or_default()
    }

    /// Stores it at once, before anything else can fail.
    pub fn keep(&mut self, kept: Fields) {
        if let Some(writer) = &mut self.writer {
            writer.entry.kept = kept;
            writer.save();
        }
    }

    /// Must come before spending anything that works only once.
    pub fn ensure_storable(&self) -> Result<()> {
        self.writer.as_ref().map_or(Ok(()), |writer| writer.ensure_storable())
    }

    /// Keeps a secret out of this request's errors, should an issuer echo it.
    pub fn conceal(&self, secret: &Secret) {
        self.request.secrets.borrow_mut().push(secret.trimmed());
    }

    /// One `T` for all sources in this request, such as a pool of connections.
    pub fn shared<T: Any + Default>(&self) -> Rc<T> {
        let mut shared = self.request.shared.borrow_mut();
        shared.iter().find_map(|any| Rc::clone(any).downcast().ok()).unwrap_or_else(|| {
            let new = Rc::new(T::default());
            shared.push(Rc::clone(&new) as Rc<dyn Any>);
            new
        })
    }

    /// Lets a command use a credential's settings, under its name and with its secrets concealed.
    pub fn on_behalf_of<T>(
        &mut self,
        definition: &Arc<Definition>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.subjects.push(Arc::clone(definition));
        let outcome = work(self);
        self.subjects.pop();
        outcome.map_err(|error| self.request.scrub(error))
    }

    /// The credential being worked on.
    pub fn name(&self) -> &str {
        self.subjects.last().map_or("", |definition| &definition.name)
    }

    pub fn now(&self) -> Timestamp {
        self.request.now()
    }

    pub fn sleep(&self, span: Duration) {
        self.request.sleep(span);
    }

    /// The limit on each network call.
    pub fn timeout(&self) -> Duration {
        self.request.engine.timeout()
    }

    /// Every credential that was asked for here.
    pub fn served(&self) -> impl Iterator<Item = &Served> {
        self.used.iter().map(Rc::as_ref)
    }

    /// Also returns the credentials that `build` asked for.
    pub fn tracking<T>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Vec<Served>)> {
        let first = self.used.len();
        let (built, mut seen) = (build(self)?, BTreeSet::new());
        let once_each = self.served().skip(first).filter(|one| seen.insert(&one.definition.name));
        Ok((built, once_each.cloned().collect()))
    }

    pub(super) fn ancestors(&self) -> Vec<Link> {
        let mut links: Vec<Link> = self
            .served()
            .flat_map(|served| served.link.iter().chain(&served.held.ancestors))
            .cloned()
            .collect();
        links.sort_by(|a, b| (&a.slot, &a.id).cmp(&(&b.slot, &b.id)));
        links.dedup();
        links
    }

    /// The stored credential behind a name, looking through those that only hand one on.
    pub fn stored(&self, name: &str) -> Option<&Served> {
        let position = self.used.iter().position(|served| served.definition.name == name)?;
        let is_same = |served: &&Served| {
            let shares = |field| {
                served
                    .held
                    .fields
                    .get(field)
                    .is_some_and(|own| self.used[position].held.fields.get(field) == Some(own))
            };
            served.definition.name == name || shares(Fields::TOKEN) || shares(Fields::CERTIFICATE)
        };
        self.used[..=position]
            .iter()
            .rev()
            .map(Rc::as_ref)
            .filter(|served| served.link.is_some())
            .find(is_same)
    }

    fn wanted(&mut self, definition: &Arc<Definition>) -> Result<Rc<Served>> {
        if !self.is_output {
            let force = self.demand.force.min(Force::Retry);
            return self.resolve(definition, Demand { force, ..Demand::default() });
        }
        let served = self.resolve(definition, self.demand)?;
        self.require_life(&served, self.demand.min_ttl.max(definition.policy.min_ttl))?;
        Ok(served)
    }

    fn resolve(&mut self, definition: &Arc<Definition>, demand: Demand) -> Result<Rc<Served>> {
        let known = self.used.iter().find(|served| served.definition.name == definition.name);
        let served = match known {
            Some(served) => Rc::clone(served),
            None => {
                self.request.producing.borrow_mut().push(definition.settings.clone());
                let served = if definition.source.storing().is_stored() {
                    self.request.serve(definition, demand)
                } else {
                    self.derive(definition)
                };
                self.request.producing.borrow_mut().pop();
                Rc::new(served.map_err(|error| error.about(&definition.name))?)
            }
        };
        self.used.push(Rc::clone(&served));
        Ok(served)
    }

    /// Works out a credential that is never stored. It lasts as long as what it is made of.
    fn derive(&mut self, definition: &Arc<Definition>) -> Result<Served> {
        self.request.refuse_reentry(definition)?;
        let (first_part, min_ttl) = (self.used.len(), self.demand.min_ttl);
        self.demand.min_ttl = min_ttl.max(definition.policy.min_ttl);
        self.subjects.push(Arc::clone(definition));
        let grant = definition.source.obtain(self);
        self.subjects.pop();
        self.demand.min_ttl = min_ttl;

        let grant = grant.map_err(|error| self.request.scrub(error))?;
        if let Life::Until(expiry) = grant.life
            && expiry <= self.now()
        {
            let ago = duration::format(self.now().since(expiry));
            return Err(Error::config(format!("it expired at {expiry}, {ago} ago"))
                .hint("replace its input"));
        }
        let mut held = self.request.hold(grant, Vec::new());
        // What is merely kept for a while is worked out again then, but does not expire.
        let review_at = held.expires_at.take_if(|_| held.unstated);
        let parts = &self.used[first_part..];
        let expires_at = parts.iter().map(|part| part.expires_at).fold(held.expires_at, earliest);
        held.unstated =
            held.expires_at.is_none() && parts.iter().all(|part| part.stated_expiry().is_none());
        let refresh_at = parts.iter().map(|part| part.refresh_at).fold(review_at, earliest);
        Ok(Served { definition: Arc::clone(definition), held, link: None, expires_at, refresh_at })
    }

    fn require_life(&self, served: &Served, min_ttl: Duration) -> Result<()> {
        if min_ttl.is_zero() || served.lasts(min_ttl, self.now()) {
            return Ok(());
        }
        let left = duration::format(served.expires_at.unwrap_or_default().since(self.now()));
        let cause = match (&served.held.dies_with, served.held.ceiling) {
            (Some(token), _) if served.expires_at != served.held.expires_at => {
                format!(
                    "it ends with `{}`, whose issuer grants no more than the {left} that are left",
                    token.name
                )
            }
            (_, Some(most)) if served.link.is_some() => {
                format!("the issuer grants {}", duration::format(most))
            }
            _ => format!("it has {left} left"),
        };
        let error =
            Error::other(format!("it must last {}, but {cause}", duration::format(min_ttl)));
        Err(error
            .about(&served.definition.name)
            .hint("lower the minimum, or raise `ttl` and the issuer's limit"))
    }

    fn command(&mut self, program: &Program) -> Result<Secret> {
        let request = self.request;
        let output = request.once(&format!("{:?}", (&program.name, &program.arguments)), || {
            // The cluster is no part of a value's identity, so the command must not learn it.
            let output = self.run(program, &[("KUBERNETES_EXEC_INFO", None)])?;
            Ok(Some(text::without_line_ending(output.expose()))
                .filter(|text| !text.is_empty())
                .map(Secret::from))
        })?;
        output.ok_or_else(|| {
            Error::new(Kind::Other, format!("`{}` printed nothing", program.label()))
                .hint("run it by itself to see why")
        })
    }
}

impl Request {
    /// Takes every secret that a source was given out of its error.
    pub(super) fn scrub(&self, mut error: Error) -> Error {
        // A very short one would blank out ordinary words, and so give itself away.
        for secret in self.secrets.borrow().iter().filter(|secret| secret.expose().len() >= 6) {
            error.message = error.message.replace(secret.expose(), "[secret]");
        }
        if let Some((end, _)) = error.message.char_indices().nth(600) {
            error.message.replace_range(end.., "…");
        }
        error
    }
}
