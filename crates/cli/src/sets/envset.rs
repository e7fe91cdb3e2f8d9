//! `[env.NAME]`: sets of environment variables.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use freshcred_core::config::{Catalog, FOR_EACH, Item, Key, Shape};
use freshcred_core::{Definition, Result, Value, VariableName, log, text};
use freshcred_protocols::env::Format;
use freshcred_protocols::terraform;
use freshcred_run::variables::{self, EachField};
use freshcred_run::{Wire, companions};

use super::confine::{self, Confine};
use crate::app::config::{host_of, named_or_value};
use crate::consumers::REFRESHING_KEYS;
use crate::consumers::refreshing::{Refreshing, Variables};

const AS_FILE: &[Key] =
    &[Key::new("as_file", Shape::Flag, "Export the path of a private file that holds the value.")];

#[derive(Default)]
pub(crate) struct EnvSet {
    pub(crate) variables: Variables,
    pub(crate) from: Vec<EachField>,
    /// The position of the set that has given each variable and file.
    set_of: BTreeMap<VariableName, usize>,
    /// Variables that get a file's path.
    pub(crate) files: Variables,
    /// Patterns of inherited variables that are removed.
    pub(crate) unset: Vec<String>,
    pub(crate) refreshing: Refreshing,
    /// What a borrower may ask a person for.
    pub(crate) on_approval: Vec<Arc<Definition>>,
    pub(crate) confine: Option<Confine>,
}

impl EnvSet {
    pub(crate) const SHAPE: Shape = Shape::Open(
        &[
            FOR_EACH,
            Key::new("from", Shape::Texts, "Credentials of which each field becomes a variable."),
            Key::new("unset", Shape::Texts, "Inherited variables to remove; * is a wildcard."),
            Key::new(
                "refreshing",
                Shape::Table(&[REFRESHING_KEYS]),
                "Credentials that a command under `exec` fetches again before they expire, by kind of client.",
            ),
            Key::new(
                "on_approval",
                Shape::Texts,
                "Credentials that a borrower gets only after `freshcred approve`.",
            ),
            Key::new(
                "confine",
                Shape::Table(&[confine::KEYS]),
                "Always run the command in a sandbox, and say what else it may use there.",
            ),
            Key::new(
                "terraform_tokens",
                Shape::Map(&Shape::NameOrValue),
                "For each host, a credential's name or a value.",
            ),
        ],
        &Shape::Either(&[Shape::Text, Shape::ValueWith(AS_FILE)]),
    );

    /// Joins sets. Where two have the same variable, the later one wins. It also removes what an
    /// earlier one has for another identity, such as the token for another server.
    pub(crate) fn read(catalog: &Catalog, names: &[String]) -> Result<Self> {
        let mut joined = Self::default();
        for (position, name) in names.iter().enumerate() {
            let mut set = Self::read_one(catalog, name)?;
            for other in
                companions::of(|name| set.get(name), |name| joined.get(name), is_same_place)
            {
                joined.variables.remove(&other.into());
                joined.files.remove(&other.into());
                joined.from.iter_mut().for_each(|each| _ = each.except.insert(other.into()));
            }
            set.from.iter_mut().for_each(|each| each.set = position);
            let own = set.variables.keys().chain(set.files.keys());
            joined.set_of.extend(own.map(|name| (name.clone(), position)));
            joined.from.extend(set.from);
            for each in &mut joined.from {
                each.except.extend(set.variables.keys().chain(set.files.keys()).cloned());
                each.unset.extend_from_slice(&set.unset);
            }
            set.variables.into_iter().for_each(|(name, value)| joined.insert(name, value, false));
            set.files.into_iter().for_each(|(name, value)| joined.insert(name, value, true));
            joined.unset.extend(set.unset);
            joined.refreshing.join(set.refreshing);
            joined.on_approval.extend(set.on_approval);
            set.confine
                .into_iter()
                .for_each(|later| joined.confine.get_or_insert_default().join(later));
        }
        let replaced = joined.replaced();
        for each in &mut joined.from {
            each.except.extend(replaced.iter().cloned());
        }
        Ok(joined)
    }

    /// One credential as a set: under the key of `refreshing` that fits it, or else under `from`.
    pub(crate) fn of_credential(catalog: &Catalog, definition: &Arc<Definition>) -> Self {
        let refreshing = Refreshing::of_credential(catalog, definition);
        let from = Vec::from_iter(refreshing.is_empty().then(|| EachField::of(definition)));
        Self { refreshing, from, ..Self::default() }
    }

    /// Takes its variables out, by their names as the config spells them. This must come before its
    /// files are taken.
    pub(crate) fn take_variables(&mut self) -> variables::Variables {
        variables::Variables {
            named: by_spelling(take(&mut self.variables)),
            from: take(&mut self.from),
            set_of: take(&mut self.set_of),
            files: self.files.keys().cloned().collect(),
        }
    }

    /// The credentials that it gives a command, in any way.
    pub(crate) fn credentials(&self) -> impl Iterator<Item = &Arc<Definition>> {
        let of_clients = self.refreshing.clients().map(|(_, definition)| definition);
        self.values().flat_map(Value::credentials).chain(of_clients)
    }

    /// Those of its variables, files and hosts.
    pub(crate) fn values(&self) -> impl Iterator<Item = &Value> {
        let hosts = self.refreshing.hosts.iter().flat_map(|hosts| hosts.values());
        self.variables
            .values()
            .chain(self.from.iter().map(EachField::value))
            .chain(self.files.values())
            .chain(hosts.flat_map(|host| host.values()))
    }

    /// The inherited variables that its `refreshing` takes the place of.
    pub(crate) fn replaced(&self) -> Vec<VariableName> {
        self.refreshing.clients().flat_map(|(clients, _)| clients.all_replaced()).collect()
    }

    /// Plans each key of `refreshing` but `hosts`, and takes out the variables that would win over it.
    pub(crate) fn plan_refreshing(
        &mut self,
        catalog: &Catalog,
    ) -> Result<Vec<(Vec<Arc<Definition>>, Wire)>> {
        let mut all = Vec::new();
        for (clients, definition) in self.refreshing.clients() {
            let wire = (clients.plan)(catalog, Arc::clone(definition), &mut self.variables)?;
            for name in clients.replaced.split_whitespace().map(VariableName::from) {
                if self.variables.remove(&name).or(self.files.remove(&name)).is_some() {
                    log::warn(format_args!(
                        "{name} is left out, since `refreshing` takes its place"
                    ));
                }
            }
            all.push((vec![Arc::clone(definition)], wire));
        }
        Ok(all)
    }

    fn read_one(catalog: &Catalog, name: &str) -> Result<Self> {
        let mut set = Self::default();
        let table = match catalog.named("env", name, "env set") {
            Err(error) if !catalog.names("env").contains(&name) => {
                if catalog.has(name) {
                    return Ok(Self::of_credential(catalog, &catalog.credential(name)?));
                }
                // A credential can stand for a set. A broken `for_each` has a hint of its own.
                let names = [catalog.names("env"), catalog.names("credential")].concat();
                let is_typo = !names.is_empty() && catalog.check_names().is_ok();
                return Err(if is_typo { error.hint(text::suggest(name, names)) } else { error });
            }
            table => table?,
        };
        for item in table.items() {
            match item.key {
                // With a table or plain text it is a variable of that name.
                "from" if item.is_list() => {
                    set.from = item
                        .list()
                        .iter()
                        .map(|one| Ok(EachField::of(&one.parent()?)))
                        .collect::<Result<_>>()?;
                }
                "from" if item.as_str().is_some_and(|name| catalog.has(name)) => {
                    return Err(item.expected("a list").hint("write from = [\"NAME\"]"));
                }
                "unset" => set.unset = item.texts()?,
                "refreshing" => set.refreshing = Refreshing::read(&item)?,
                "on_approval" => {
                    item.texts()?;
                    set.on_approval =
                        item.list().iter().map(Item::parent).collect::<Result<_>>()?;
                }
                "confine" => set.confine = Some(Confine::read(&item)?),
                "terraform_tokens" => {
                    for token in item.table()?.items() {
                        set.add_terraform_token(&token)?;
                    }
                }
                _ => set.add_variable(&item)?,
            }
        }
        Ok(set)
    }

    fn get(&self, name: &str) -> Option<&Value> {
        let name = name.into();
        self.variables.get(&name).or(self.files.get(&name))
    }

    fn add_variable(&mut self, item: &Item) -> Result<()> {
        Format::Json
            .check_name(item.key)
            .map_err(|_| item.error("a variable's name may not be empty or hold `=`"))?;
        let (as_file, value) = if item.is_table() {
            let table = item.table()?;
            (table.flag("as_file")?, table.value(AS_FILE)?)
        } else {
            (false, item.value()?)
        };
        self.insert(item.key.into(), value, as_file);
        Ok(())
    }

    fn add_terraform_token(&mut self, item: &Item) -> Result<()> {
        let unfit = || {
            item.error(format!("no TF_TOKEN_ variable can name `{}`", item.key))
                .hint("use [helpers.terraform] for this host")
        };
        let name = terraform::variable(&host_of(item)?).ok_or_else(unfit)?;
        self.insert(name.into(), named_or_value(item)?, false);
        Ok(())
    }

    fn insert(&mut self, name: VariableName, value: Value, as_file: bool) {
        let (into, other) = if as_file {
            (&mut self.files, &mut self.variables)
        } else {
            (&mut self.variables, &mut self.files)
        };
        other.remove(&name);
        // An existing key would keep its own spelling.
        into.remove(&name);
        into.insert(name, value);
    }
}

/// Variables by their names as the config spells them, which is how a command gets them.
pub(crate) fn by_spelling(variables: Variables) -> BTreeMap<String, Value> {
    variables.into_iter().map(|(name, value)| (name.to_string(), value)).collect()
}

fn is_same_place(first: &&Value, second: &&Value) -> bool {
    match (first, second) {
        (Value::Text(a), Value::Text(b)) => companions::is_same_place(a.expose(), b.expose()),
        _ => first.contains(second),
    }
}
