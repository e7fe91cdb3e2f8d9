//! Finds what a part of the config reads, even if that part has a mistake.

use std::path::PathBuf;

use super::{Item, Table};
use crate::Value;

impl Table<'_> {
    /// Every variable, file and command that is named as a value, at any depth.
    pub fn all_inputs(&self) -> Vec<Value> {
        let input = |item: &Item| match item.key {
            "env" => Some(Value::env(item.as_str()?)),
            "file" | "template_file" => item.path().ok().map(Value::file),
            "command" => Some(Value::Command { program: item.program().ok()?, rotates: false }),
            _ => None,
        };
        self.all_settings().iter().filter_map(input).collect()
    }

    /// Every existing file whose path is the text of a setting, at any depth.
    pub fn all_files(&self) -> Vec<PathBuf> {
        let paths = self.all_settings().into_iter().filter_map(|item| item.path().ok());
        paths.filter(|path| path.is_file()).collect()
    }

    fn all_settings(&self) -> Vec<Item<'_>> {
        let (mut all, mut next) = (Vec::from_iter(self.items()), 0);
        while let Some(item) = all.get(next) {
            for table in item.list().iter().filter(|one| one.is_table()).flat_map(Item::table) {
                all.extend(table.items());
            }
            next += 1;
        }
        all
    }
}
