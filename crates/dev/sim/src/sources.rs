//! Model sources, one for each kind of life that the real ones have.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use freshcred_core::cache::{Held, Record};
use freshcred_core::config::{Catalog, Document, Key, Shape, SourceKind, Table};
use freshcred_core::engine::{Context, Served};
use freshcred_core::{
    Definition, Error, Fields, Grant, Kind, Life, Result, Revocation, Source, Storing, Timestamp,
    Value,
};

use crate::issuer::{Id, send};
use crate::world::{self, SECOND};

const CONFIG: &str = r#"
[credential]
login = { source = "login", password = { env = "PASSWORD" } }
lease = { source = "lease", parent = "login" }
cert = { source = "cert", parent = "login" }
session = { source = "session" }
badge = { source = "badge", parent = "session" }
"#;

const KEYS: &[&[Key]] =
    &[&[Key::new("password", Shape::Value, ""), Key::new("parent", Shape::Text, "")]];

const KINDS: &[SourceKind] = &[
    SourceKind {
        name: "login",
        keys: KEYS,
        build: |table| Ok(Box::new(Login(table.require("password")?.value()?))),
    },
    SourceKind { name: "lease", keys: KEYS, build: |table| Child::read("lease", table) },
    SourceKind { name: "cert", keys: KEYS, build: |table| Child::read("cert", table) },
    SourceKind { name: "session", keys: KEYS, build: |_| Ok(Box::new(Session)) },
    SourceKind { name: "badge", keys: KEYS, build: |table| Child::read("badge", table) },
];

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
    KINDS.iter().map(|kind| kind.name).collect()
}

pub(crate) fn definition(name: &str) -> Arc<Definition> {
    thread_local! {
        static ALL: BTreeMap<&'static str, Arc<Definition>> = {
            let document = Arc::new(Document { text: CONFIG.to_owned(), ..Document::default() });
            let catalog = Catalog::parse(&document, KINDS).expect("valid TOML");
            let define = |name| (name, catalog.credential(name).expect("a valid credential"));
            names().into_iter().map(define).collect()
        };
    }
    ALL.with(|all| Arc::clone(&all[name]))
}

pub(crate) fn id(fields: &Fields) -> Id {
    Id::of(fields.expose(Fields::TOKEN))
}

pub(crate) fn revoke(cx: &mut Context, record: &Record) -> Result<()> {
    send(cx.timeout(), |world| {
        world.revoke(id(&record.revocation.details));
        Ok(())
    })
}

fn granted(sent_at: Timestamp, (id, life): (Id, Duration)) -> Grant {
    Grant::new(Fields::token(id.secret()), Life::Until(sent_at + life))
}

fn tended(grant: Grant) -> Grant {
    let details = grant.fields.clone();
    let revocation = Some(Revocation { kind: "model".to_owned(), details, lingers: false });
    Grant { renewable: true, checkable: true, revocation, ..grant }
}

fn renew(cx: &mut Context, held: &Held, ask: Duration) -> Result<Timestamp> {
    cx.conceal(&id(&held.fields).secret().into());
    Ok(cx.now() + send(cx.timeout(), |world| world.renew(id(&held.fields), ask))?)
}

fn check(cx: &mut Context, held: &Held) -> Result<Timestamp> {
    cx.conceal(&id(&held.fields).secret().into());
    let sent_at = cx.now();
    let left =
        send(cx.timeout(), |world| Ok(world.recognise(id(&held.fields))?.expires_at - world.now))?;
    Ok(Timestamp(sent_at.0 + left))
}

impl Source for Login {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let password = cx.token(&self.0)?;
        cx.guard_account(&[password.expose()], |cx| {
            let sent_at = cx.now();
            let (owner, minted) = send(cx.timeout(), |world| {
                let owner = world.check_password(password.expose())?;
                Ok((owner, world.mint("login", owner, None)))
            })?;
            Ok(Grant { subject: Some(owner.to_owned()), ..tended(granted(sent_at, minted)) })
        })
    }

    fn renew(&self, cx: &mut Context, held: &Held, ask: Duration) -> Result<Timestamp> {
        renew(cx, held, ask)
    }

    fn check(&self, cx: &mut Context, held: &Held) -> Result<Option<Timestamp>> {
        check(cx, held).map(Some)
    }
}

impl Child {
    fn read(name: &'static str, table: &Table) -> Result<Box<dyn Source>> {
        Ok(Box::new(Self { name, parent: table.require("parent")?.parent()? }))
    }
}

impl Source for Child {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let parent: Served = cx.lasting_credential(&self.parent)?;
        cx.conceal(parent.token()?);
        let (token, is_lease, sent_at) = (id(&parent.held.fields), self.name == "lease", cx.now());
        let minted = send(cx.timeout(), |world| {
            let blame = |error| Error { parent: Some(self.parent.name.clone()), ..error };
            let owner = world.recognise(token).map_err(blame)?.owner;
            Ok(world.mint(self.name, owner, is_lease.then_some(token)))
        })?;
        let grant = granted(sent_at, minted);
        Ok(if is_lease { Grant { dies_with: Some(parent), ..tended(grant) } } else { grant })
    }

    fn renew(&self, cx: &mut Context, held: &Held, ask: Duration) -> Result<Timestamp> {
        renew(cx, held, ask)
    }

    fn check(&self, cx: &mut Context, held: &Held) -> Result<Option<Timestamp>> {
        check(cx, held).map(|_| None)
    }
}

impl Session {
    /// `spent` is the refresh token that pays for it, unless a person has just logged in.
    fn exchange(cx: &mut Context, spent: Option<Id>) -> Result<Grant> {
        let sent_at = cx.now();
        let (owner, grant, minted) = send(cx.timeout(), |world| {
            let owner = match spent {
                Some(grant) => {
                    world.spending(grant);
                    let owner = world.recognise(grant)?.owner;
                    world.revoke(grant);
                    owner
                }
                None => world.logging_in(),
            };
            Ok((owner, world.mint("grant", owner, None).0, world.mint("session", owner, None)))
        })?;
        cx.keep(Fields::token(grant.secret()));
        Ok(Grant { subject: Some(owner.to_owned()), ..granted(sent_at, minted) })
    }
}

impl Source for Session {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let kept = cx.kept();
        if !kept.is_empty() && !cx.wants_new_login() {
            cx.ensure_storable()?;
            cx.conceal(&id(&kept).secret().into());
            match Self::exchange(cx, Some(id(&kept))) {
                Err(error) if error.kind == Kind::Rejected => cx.bury_session(),
                outcome => return outcome,
            }
        }
        cx.ask_person(|cx| {
            world::sleep(world::with(|world| {
                world.asking();
                world.rng.i64(SECOND..45 * SECOND)
            }));
            Self::exchange(cx, None)
        })
    }

    fn storing(&self) -> Storing {
        Storing::Personal
    }

    fn spends(&self, kept: &Fields) -> bool {
        !kept.is_empty()
    }
}
