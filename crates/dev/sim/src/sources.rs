//! Model sources, one for each kind of life that the real ones have.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use freshcred_core::cache::CachedCredential;
use freshcred_core::config::{Catalog, Document, Key, Shape, Table};
use freshcred_core::engine::{Context, Served};
use freshcred_core::{
    Declaration, Definition, Details, Error, Fields, Grant, Kind, Life, Registry, Result, Revoker,
    Route, Source, Storing, Timestamp, Value,
};

use crate::issuer::send;
use crate::machine::Machine;
use crate::state::issuer::{Id, WIDE};
use crate::units::SECOND;
use crate::world;

const CONFIG: &str = r#"
[credential]
login = { source = "login", password = { env = "PASSWORD" } }
lease = { source = "lease", parent = "login" }
lease-b = { source = "lease", parent = "login" }
lease-c = { source = "lease", parent = "login" }
lease-admin = { source = "lease", parent = "login", confirm = "1m" }
cert = { source = "cert", parent = "login" }
session = { source = "session" }
badge = { source = "badge", parent = "session" }
"#;

/// The credential with `confirm`, and for how long a yes holds.
pub(crate) const GUARDED: &str = "lease-admin";
pub(crate) const APPROVED_FOR: i64 = 60 * SECOND;

const KEYS: &[&[Key]] =
    &[&[Key::new("password", Shape::Value, ""), Key::new("parent", Shape::Text, "")]];

pub(crate) static REGISTRY: Registry = Registry::of(&[
    &Declaration {
        name: "login",
        keys: KEYS,
        read: |table| Ok(Login(table.require("password")?.value()?)),
        renew: Some(renew),
        check: Some(|_, cx, own| check(cx, own).map(Some)),
        revokers: &[REVOKER],
    },
    &Declaration {
        name: "lease",
        keys: KEYS,
        read: |table| Child::read("lease", table),
        renew: Some(renew),
        check: Some(|_, cx, own| check(cx, own).map(|_| None)),
        revokers: &[REVOKER],
    },
    &plain("cert", |table| Child::read("cert", table)),
    &plain("session", |_| Ok(Session)),
    &plain("badge", |table| Child::read("badge", table)),
]);

const REVOKER: Revoker = Revoker {
    kind: "model",
    revoke: |cx, revocation| {
        send(cx.timeout(), |world| {
            world.on_revocation(Id::of(&revocation.details.secrets));
            world.revoke(Id::of(&revocation.details.secrets));
            Ok(())
        })
    },
};

/// A source that can only obtain.
const fn plain<S>(name: &'static str, read: fn(&Table) -> Result<S>) -> Declaration<S> {
    Declaration { name, keys: KEYS, read, renew: None, check: None, revokers: &[] }
}

/// As an AppRole login: renewable, checkable and revocable, from a password that can be refused.
struct Login(Value);

/// A lease dies with its token and is otherwise like a login. The others are like certificates.
struct Child {
    name: &'static str,
    parent: Arc<Definition>,
}

/// As an OpenID login: it needs a person, and then goes on with refresh tokens that work once.
struct Session;

pub(crate) fn names() -> Vec<&'static str> {
    REGISTRY.sources.iter().map(|kind| kind.name()).collect()
}

pub(crate) fn definition(name: &str) -> Arc<Definition> {
    thread_local! {
        static ALL: BTreeMap<&'static str, Arc<Definition>> = {
            let document = Arc::new(Document::new("config.toml".into(), CONFIG.to_owned()));
            let catalog = Catalog::parse(&document, &REGISTRY, &Machine).expect("valid TOML");
            let define = |name| (name, catalog.credential(name).expect("a valid credential"));
            names().into_iter().chain(WIDE).chain([GUARDED]).map(define).collect()
        };
    }
    ALL.with(|all| Arc::clone(&all[name]))
}

fn granted(sent_at: Timestamp, (id, life): (Id, Duration)) -> Grant {
    Grant::new(Fields::token(id.secret()), Life::Until(sent_at + life))
}

fn revocable(grant: Grant) -> Grant {
    let details = Details { secrets: grant.fields.clone(), ..Details::default() };
    Grant { revocation: Some(REVOKER.revocation(Route::default(), details)), ..grant }
}

fn renew<S>(
    _: &S,
    cx: &mut Context,
    credential: &CachedCredential,
    ask: Duration,
) -> Result<Timestamp> {
    cx.conceal(&Id::of(&credential.fields).secret().into());
    Ok(cx.now() + send(cx.timeout(), |world| world.renew(Id::of(&credential.fields), ask))?)
}

fn check(cx: &mut Context, credential: &CachedCredential) -> Result<Timestamp> {
    cx.conceal(&Id::of(&credential.fields).secret().into());
    let sent_at = cx.now();
    let left = send(cx.timeout(), |world| {
        Ok(world.recognise(Id::of(&credential.fields))?.expires_at - world.now)
    })?;
    Ok(Timestamp(sent_at.0 + left))
}

impl Source for Login {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let password = cx.token(&self.0)?;
        cx.guard_account(&[], &password, |cx| {
            let sent_at = cx.now();
            let (owner, minted) = send(cx.timeout(), |world| {
                let owner = world.check_password(password.expose())?;
                Ok((owner, world.mint("login", owner, None)))
            })
            .inspect_err(|error| world::with(|world| world.on_failed_login(error)))?;
            Ok(Grant { subject: Some(owner.to_owned()), ..revocable(granted(sent_at, minted)) })
        })
    }
}

impl Child {
    fn read(name: &'static str, table: &Table) -> Result<Self> {
        Ok(Self { name, parent: table.require("parent")?.parent()? })
    }
}

impl Source for Child {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let parent: Served = cx.lasting_credential(&self.parent)?;
        cx.conceal(parent.token()?);
        let (token, is_lease, sent_at) =
            (Id::of(&parent.credential.fields), self.name == "lease", cx.now());
        let name =
            WIDE.into_iter().chain([GUARDED]).find(|name| *name == cx.name()).unwrap_or(self.name);
        let minted = send(cx.timeout(), |world| {
            let blame = |error| Error { parent: Some(self.parent.name.clone()), ..error };
            let owner = world.recognise(token).map_err(blame)?.owner;
            Ok(world.mint(name, owner, is_lease.then_some(token)))
        })?;
        let grant = granted(sent_at, minted);
        Ok(if is_lease { Grant { dies_with: parent.link, ..revocable(grant) } } else { grant })
    }
}

impl Session {
    /// Gets new tokens for the refresh token `spent`, or with `None` for a person's login.
    fn exchange(cx: &mut Context, spent: Option<Id>) -> Result<Grant> {
        let sent_at = cx.now();
        let (owner, grant, minted) = send(cx.timeout(), |world| {
            let owner = match spent {
                Some(grant) => {
                    world.on_refresh(grant);
                    let owner = world.recognise(grant)?.owner;
                    world.revoke(grant);
                    owner
                }
                None => world.on_login(),
            };
            Ok((owner, world.mint("grant", owner, None).0, world.mint("session", owner, None)))
        })?;
        cx.session()?.save(Fields::token(grant.secret()));
        Ok(Grant { subject: Some(owner.to_owned()), ..granted(sent_at, minted) })
    }
}

impl Source for Session {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let state = cx.session()?.state();
        if !state.is_empty() && !cx.wants_new_login() {
            cx.session()?.ensure_storable()?;
            cx.conceal(&Id::of(&state).secret().into());
            match Self::exchange(cx, Some(Id::of(&state))) {
                Err(error) if error.kind == Kind::Rejected => cx.session()?.mark_dead(),
                outcome => return outcome,
            }
        }
        cx.ask_person(|cx| {
            world::sleep(world::with(|world| {
                world.on_prompt();
                let span = world.rng.i64(SECOND..45 * SECOND);
                world.runs.asking_until = world.now + span;
                span
            }));
            cx.ensure_wanted()?;
            Self::exchange(cx, None)
        })
    }

    fn storing(&self) -> Storing {
        Storing::Personal
    }

    fn spends(&self, state: &Fields) -> bool {
        !state.is_empty()
    }
}
