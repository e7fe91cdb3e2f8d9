//! `source = "command"`: whatever another program prints.

pub mod output;
pub(crate) mod plugins;

use std::time::Duration;

use freshcred_core::config::{Item, Key, Shape, Table};
use freshcred_core::engine::Context;
use freshcred_core::jwt::Claims;
use freshcred_core::{
    Declaration, Environment, Error, Fields, Grant, Hasher, Kind, Life, Program, Result, Source,
    SourceKind, Value,
};
use freshcred_protocols::kube::{EXEC_INFO, ExecInfo};

use self::output::Pointers;

pub(crate) const KIND: &dyn SourceKind = &Declaration {
    name: "command",
    keys: &[&[
        Key::required("command", Shape::Words, "The program and its arguments. No shell is used."),
        Key::new(
            "cache_for",
            Shape::Duration,
            "How long to keep output that states no expiry. Default: not at all.",
        ),
        Key::new(
            "vary_env",
            Shape::Texts,
            "The only variables that decide whose credential it prints; * is a wildcard.",
        ),
        Key::new("vary_files", Shape::Texts, "Files that decide whose credential it prints."),
        Key::new("fields", Shape::Map(&Shape::Text), "For other JSON: each field's JSON pointer."),
        Key::new(
            "expiry",
            Shape::Text,
            "For other JSON: the pointer to a time or a number of seconds.",
        ),
    ]],
    read: Command::read,
    renew: None,
    check: None,
    revokers: &[],
};

struct Command {
    program: Program,
    cache_for: Option<Duration>,
    pointers: Pointers,
}

impl Command {
    fn read(table: &Table) -> Result<Self> {
        let pointer = |item: &Item| match item.text()? {
            pointer if pointer.is_empty() || pointer.starts_with('/') => Ok(pointer),
            _ => Err(item.expected("a JSON pointer, such as \"/data/token\"")),
        };
        let fields = table.optional("fields", Item::table)?;
        let fields = fields
            .iter()
            .flat_map(Table::items)
            .map(|item| Ok((item.key.to_owned(), pointer(&item)?)));
        let program = table.program()?;
        table.implied(Value::Command { program: program.clone(), rotates: false });
        Ok(Self {
            program,
            cache_for: table.optional("cache_for", Item::duration)?,
            pointers: Pointers {
                fields: fields.collect::<Result<_>>()?,
                expiry: table.optional("expiry", pointer)?,
            },
        })
    }
}

impl Source for Command {
    fn identify(&self, key: &mut Hasher, env: &dyn Environment) -> Result<()> {
        key.add(ExecInfo::parse(env.var(EXEC_INFO)?.as_deref())?.cluster_identity());
        Ok(())
    }

    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        // A worker has no terminal, whatever kubectl told its caller.
        let info = cx
            .env()
            .var(EXEC_INFO)?
            .map(|info| if cx.has_person() { info } else { ExecInfo::without_person(&info) });
        let started = cx.now();
        let printed = cx.run(&self.program, &[(EXEC_INFO, info.as_deref())])?;
        let label = self.program.label();
        let (fields, expiry) =
            output::read(printed.expose(), &self.pointers, started).map_err(|error| {
                error.kind(Kind::Other).context(format!("cannot use the output of `{label}`"))
            })?;
        if let Some(expiry) = expiry.filter(|expiry| *expiry <= cx.now()) {
            return Err(Error::other(format!(
                "`{label}` printed a credential that expired at {expiry}"
            ))
            .hint("check it, and this machine's clock"));
        }
        let is_single_use = self.cache_for == Some(Duration::ZERO);
        let life = match (expiry, self.cache_for) {
            (Some(expiry), _) => Life::Until(expiry),
            (None, Some(span)) if !is_single_use => Life::CachedFor(span),
            (None, _) => Life::Once,
        };
        let subject = Claims::of(fields.expose(Fields::TOKEN))
            .and_then(|claims| claims.text("sub").map(str::to_owned));
        // Many plugins have a cache of their own.
        Ok(Grant { subject, is_single_use, is_new: false, ..Grant::new(fields, life) })
    }
}
