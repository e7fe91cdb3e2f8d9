//! `[env.NAME]`: sets of environment variables.

use std::collections::BTreeMap;

use freshcred_core::config::Catalog;
use freshcred_core::engine::Context;
use freshcred_core::{Result, Value};
use freshcred_protocols::env::Variable;

pub(crate) struct EnvSet(BTreeMap<String, Value>);

impl EnvSet {
    /// Joins sets. Where two have the same variable, the later one wins.
    pub(crate) fn read(catalog: &Catalog, names: &[String]) -> Result<Self> {
        let mut variables = BTreeMap::new();
        for name in names {
            for item in catalog.named("env", name, "env set")?.items() {
                variables.insert(item.key.to_owned(), item.value()?);
            }
        }
        Ok(Self(variables))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(crate) fn resolve(&self, cx: &mut Context) -> Result<Vec<Variable>> {
        self.0
            .iter()
            .map(|(name, value)| Ok(Variable { name: name.clone(), value: cx.value(value)? }))
            .collect()
    }
}
