//! `source = "static"`: a credential that the user brings.

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::engine::Context;
use freshcred_core::{
    Declaration, Fields, Grant, Kind, Life, Result, Source, SourceKind, Storing, Value,
};
use freshcred_net::{expiry, pem};

pub(crate) const KIND: &dyn SourceKind = &Declaration {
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
    read: Static::read,
    renew: None,
    check: None,
    revokers: &[],
};

struct Static(Vec<(String, Value)>);

impl Static {
    fn read(table: &Table) -> Result<Self> {
        let mut fields = table.optional("fields", Item::values)?.unwrap_or_default();
        if let Some(token) = table.optional(Fields::TOKEN, Item::value)? {
            fields.push((Fields::TOKEN.to_owned(), token));
        }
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
                .error("it has no token, certificate or fields")
                .hint("set `token`, or `certificate` and `private_key`, or `fields`"));
        }
        Ok(Self(fields))
    }
}

impl Source for Static {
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
        let leaf = pem::normalise(&mut fields)?;
        if let Some(leaf) = &leaf {
            leaf.ensure_current(cx.now())?;
        }
        let life = expiry::of_fields(&fields, leaf.as_ref()).map_or(Life::Forever, Life::Until);
        Ok(Grant::new(fields, life))
    }

    fn storing(&self) -> Storing {
        Storing::Never
    }
}
