//! `source = "static"`: a credential that the user brings.

use freshcred_core::config::{Item, Key, Shape, SourceKind, Table};
use freshcred_core::engine::Context;
use freshcred_core::jwt::Claims;
use freshcred_core::{Fields, Grant, Kind, Life, Result, Source, Storing, Timestamp, Value};
use freshcred_net::pem;

pub(crate) const KIND: SourceKind = SourceKind {
    name: "static",
    keys: &[&[
        Key::new("token", Shape::Value, "The token."),
        Key::new(
            "certificate",
            Shape::Value,
            "A certificate and its chain, and perhaps its key: a path or a value.",
        ),
        Key::new("private_key", Shape::Value, "The certificate's key: a path or a value."),
        Key::new("ca", Shape::Value, "The CA's certificate: a path or a value."),
        Key::new("fields", Shape::Values, "Any other fields."),
    ]],
    build: |table| Ok(Box::new(Fixed::read(table)?)),
};

struct Fixed(Vec<(String, Value)>);

impl Fixed {
    fn read(table: &Table) -> Result<Self> {
        let mut fields = table.optional("fields", Item::values)?.unwrap_or_default();
        fields.extend(
            table
                .optional(Fields::TOKEN, Item::value)?
                .map(|token| (Fields::TOKEN.to_owned(), token)),
        );
        for name in [Fields::CERTIFICATE, Fields::PRIVATE_KEY, Fields::CA] {
            fields.extend(table.optional(name, Item::pem)?.map(|pem| (name.to_owned(), pem)));
        }
        if table.has(Fields::PRIVATE_KEY) && !table.has(Fields::CERTIFICATE) {
            return Err(table
                .error("there is a `private_key` but no `certificate`")
                .hint("give both halves of the pair"));
        }
        if fields.is_empty() {
            return Err(table
                .error("it has nothing to give")
                .hint("set `token`, or `certificate` and `private_key`, or `fields`"));
        }
        Ok(Self(fields))
    }
}

impl Source for Fixed {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let (mut fields, mut absent) = (Fields::default(), None);
        for (name, value) in &self.0 {
            match if name == Fields::TOKEN { cx.token(value) } else { cx.value(value) } {
                Ok(secret) => fields.set(name, secret),
                Err(error) if error.kind == Kind::Absent => absent = absent.or(Some((name, error))),
                Err(error) => return Err(error),
            }
        }
        if let Some((name, error)) = absent {
            // Half a pair is a mistake, not an absence that `first-of` may pass over.
            let other = [Fields::CERTIFICATE, Fields::PRIVATE_KEY]
                .into_iter()
                .find(|half| fields.get(half).is_some());
            return Err(match other {
                Some(other) => error
                    .kind(Kind::Config)
                    .context(format!("there is a `{other}` but no `{name}`")),
                None => error,
            });
        }
        let life = inherent_expiry(&mut fields)?.map_or(Life::Forever, Life::Until);
        if let Some(chain) = fields.get(Fields::CERTIFICATE) {
            pem::certificates(chain.expose())?[0].ensure_current(cx.now())?;
        }
        Ok(Grant::new(fields, life))
    }

    fn storing(&self) -> Storing {
        Storing::Never
    }
}

/// The expiry that a credential itself states, in its JWT or its certificate, which is cleaned on the way.
pub(crate) fn inherent_expiry(fields: &mut Fields) -> Result<Option<Timestamp>> {
    let token = Claims::of(fields.expose(Fields::TOKEN)).and_then(|claims| claims.expires_at());
    Ok(pem::normalise(fields)?.into_iter().chain(token).min())
}
