//! Checks the whole config. A call that serves a credential reads only the part that it needs.

use freshcred_core::Result;
use freshcred_core::config::{Catalog, INCLUDE, Item, Key, REQUIRES, Shape};
use freshcred_run::fileset::FileSet;

use crate::app::{App, config};
use crate::consumers;
use crate::sets::EnvSet;

pub(super) const SECTIONS: &[Key] = &config::sections(
    Shape::Map(&EnvSet::SHAPE),
    Shape::Map(&FileSet::SHAPE),
    Shape::Table(consumers::HELPERS_KEYS),
);

/// Reads every part of the config, and fails at the first mistake.
pub(super) fn check_config(app: &App) -> Result<()> {
    app.engine.cache.storage().ensure_unlocked()?;
    check_catalog(&app.catalog)
}

/// As [`check_config`], with no look at the cache.
pub(super) fn check_catalog(catalog: &Catalog) -> Result<()> {
    for section in SECTIONS.iter().filter(|section| ![INCLUDE, REQUIRES].contains(&section.name)) {
        catalog.root().optional(section.name, Item::table)?;
    }
    catalog.check_names()?;
    for name in catalog.names("credential") {
        catalog.credential(name)?;
    }
    for name in catalog.names("env") {
        EnvSet::read(catalog, &[name.to_owned()])?;
    }
    FileSet::read_all(catalog, &catalog.names("files"))?;
    consumers::check_config(catalog)
}
