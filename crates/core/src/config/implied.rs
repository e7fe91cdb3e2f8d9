//! Credentials that no table defines, but that a source derives from its settings, such as the one
//! login behind several profiles.
//!
//! Such a name has a colon in it. Whoever derives the same name gets the same credential.

use std::sync::Arc;

use super::{Item, Table, table};
use crate::policy::Policy;
use crate::{Definition, Digest, Fields, Hasher, Result, Source, SourceKind, Value};

impl Table<'_> {
    /// Defines a credential that is neither renewed nor checked. The caller makes it a parent, by
    /// [`Self::implied`] or by listing it in another's `values`.
    ///
    /// `values` must list every value that `source` reads. [`Source::identify`] must add to the
    /// cache key anything else that decides whose credential it is and that is not in `name`.
    pub fn implied_credential(
        &self,
        kind: &dyn SourceKind,
        name: String,
        values: Vec<Value>,
        source: impl Source,
    ) -> Arc<Definition> {
        debug_assert!(name.contains(':'), "only such a name is looked for among the implied");
        let mut built = self.catalog.built.borrow_mut();
        let (definition, _) = built.entry(name.clone()).or_insert_with(|| {
            let definition = Definition {
                settings: Digest::of(&[kind.name(), &name]),
                name,
                kind: kind.name(),
                source: Arc::new(source),
                is_implied: true,
                is_guarded: Definition::has_guarded_parent(&values),
                has_revokers: !kind.revokers().is_empty(),
                renew: None,
                check: None,
                policy: Policy::default(),
                values,
                paths: Vec::new(),
                origins: Default::default(),
                document: Arc::clone(self.catalog.document),
            };
            (Arc::new(definition), 0)
        });
        Arc::clone(definition)
    }

    /// Adds these settings to `hasher` as they are written. Returns whether any is there.
    pub fn hash_settings<'k>(
        &self,
        keys: impl IntoIterator<Item = &'k str>,
        hasher: &mut Hasher,
    ) -> bool {
        let mut has_any = false;
        for key in keys {
            if let Some(setting) = self.entries.get(key) {
                hasher.add(key);
                table::hash(setting.get_ref(), hasher);
                has_any = true;
            }
        }
        has_any
    }
}

impl Definition {
    /// What the name of an [implied child](Self::implied_child) adds to its parent's.
    pub(super) const CHILD_SUFFIX: &str = ":child";

    /// Defines a child of this credential that is of the same kind, and so is renewed, checked and
    /// revoked in the same way.
    pub fn implied_child(self: &Arc<Self>, source: impl Source) -> Arc<Self> {
        let name = self.name.clone() + Self::CHILD_SUFFIX;
        Arc::new(Self {
            settings: Digest::of(&[self.settings.as_str(), &name]),
            name,
            source: Arc::new(source),
            is_implied: true,
            // The parent's approval covers it.
            policy: Policy { confirm: None, ..self.policy },
            renew: self.renew.clone(),
            check: self.check.clone(),
            values: vec![Value::field(self, Fields::TOKEN)],
            paths: Vec::new(),
            origins: Default::default(),
            document: Arc::clone(&self.document),
            ..**self
        })
    }
}

impl Item<'_> {
    /// A value that is new at each use, such as a one-time code, and so is never in a cache key.
    pub fn one_time_value(&self) -> Result<Value> {
        let count = self.found.borrow().values.len();
        let mut value = self.value()?;
        if let Value::Env { rotates, .. }
        | Value::File { rotates, .. }
        | Value::Command { rotates, .. } = &mut value
        {
            *rotates = true;
            self.found.borrow_mut().values.truncate(count);
        }
        Ok(value)
    }
}
