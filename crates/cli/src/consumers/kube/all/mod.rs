//! `setup kube --all`: makes the kubeconfig follow the config.

mod written;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshcred_core::config::{Catalog, Document};
use freshcred_core::{Demand, Result, log};
use freshcred_dotfile::{Edit, KeyPath};
use serde_json::{Value, json};

use self::written::Written;
use super::cluster::{Cluster, has_cluster};
use super::kubeconfig::{self, Kubeconfigs};
use super::{add_user, merge};
use crate::app::{App, Mistakes, config};
use crate::install::{Purpose, SetupContext, arguments};

/// Names these changes in the journal.
pub(super) const SUBJECT: &str = "--all";

/// The entries that each credential has. A context comes first, since it refers to the others.
const KINDS: [&str; 3] = ["context", "cluster", "user"];

/// The settings of one credential's cluster and context.
struct Entries {
    cluster: Value,
    context: Value,
}

/// For each value of `--config`, the real path of the config that it leads to.
type Configs = BTreeMap<Option<PathBuf>, Option<PathBuf>>;

pub(super) fn change(setup: &mut SetupContext, files: &mut Kubeconfigs) -> Result<()> {
    let (app, flags, written) = (setup.app, setup.flags.clone(), Written::read(files)?);
    // A broken `for_each` has no members, so their entries would be removed.
    app.catalog.check_names()?;
    let usual_document = usual_config(app);
    let usual = usual_document.as_ref().and_then(|document| config::parse(document).ok());

    let (mut added, mut failures, mut configs) = (BTreeSet::new(), BTreeMap::new(), Configs::new());
    let under_other_names = served_under_other_names(files);
    for name in app.catalog.names("credential") {
        if setup.purpose != Purpose::One {
            let has_user = !files.get(&place("user", name)).is_null();
            if under_other_names.contains(name) && !has_user {
                continue;
            }
            if setup.purpose == Purpose::Check && needs_issuer(&app.catalog, name) {
                if !has_user {
                    add_user(setup, files, name, name)?;
                }
                added.insert(name);
                continue;
            }
        }
        // A credential that the default config has too is written from that config, with no
        // `--config`. kubectl then uses a project's config only where FRESHCRED_CONFIG names it.
        let shared = usual.as_ref().and_then(|usual| entries(app, usual, name).ok()?);
        setup.flags = flags.clone();
        let found = if shared.is_some() {
            arguments::remove(&mut setup.flags, "--config");
            Ok(shared)
        } else {
            entries(app, &app.catalog, name)
        };
        match found {
            Ok(None) => {}
            Ok(Some(entries)) => {
                setup.credential(Some(name))?;
                take_over_user(setup, files, &mut configs, name)?;
                update(setup, files, &written, name, entries)?;
                added.insert(name);
            }
            Err(error) => drop(failures.insert(name, error)),
        }
    }
    setup.flags = flags;
    if let Some((_, error)) = failures.first_key_value()
        && added.is_empty()
    {
        return Err(error.clone());
    }
    let mut reported = Mistakes::default();
    let is_shown = setup.purpose != Purpose::Check;
    for (name, error) in failures.iter().filter(|(_, error)| is_shown && reported.note(error)) {
        log::warn(format_args!("`{name}` is left out: {error:#}"));
    }
    reported.rest().inspect(|rest| log::warn(rest));

    let covers_usual = usual.is_some() || !setup.flags.iter().any(|flag| flag == "--config");
    let is_gone = |name: &&str| {
        !added.contains(name)
            && !failures.contains_key(name)
            && is_served_from(files, name, &app.catalog.document.path, covers_usual)
    };
    let gone: Vec<_> = written.names.iter().map(String::as_str).filter(is_gone).collect();
    remove(setup, files, &written, &gone);
    // No context is made the current one, since the first may be an administrator's in production.
    if added.is_empty() && setup.purpose == Purpose::One {
        setup.notes.push("no credential has a cluster: give one a `kube` table".into());
    } else if !added.is_empty() && files.get(&kubeconfig::current_context()).is_null() {
        setup.notes.push("to pick a context, run `kubectl config use-context NAME`".into());
    }
    Ok(())
}

/// What an edit of [`change`] mends, in words.
pub(super) fn difference(edit: &Edit) -> Option<String> {
    let keys = edit.place.keys();
    let name = keys.get(1)?;
    Some(match (keys.len(), &edit.before, &edit.after) {
        (2, Value::Null, _) => format!("the config's cluster `{name}` is missing"),
        (2, _, Value::Null) => format!("the cluster `{name}` is no longer in the config"),
        _ => format!("the entries of `{name}` differ from the config"),
    })
}

/// The credentials that kubectl has under a user of another name, as `init` leaves them.
fn served_under_other_names(files: &Kubeconfigs) -> BTreeSet<String> {
    let users = files.0.iter().flat_map(|file| kubeconfig::entries(file, "users"));
    let own = users.filter(|(_, user)| kubeconfig::is_ours(&user["exec"]));
    let mut names = BTreeSet::new();
    names.extend(own.filter_map(|(user, settings)| {
        kubeconfig::call(&settings["exec"])?.name.filter(|name| name != user)
    }));
    names
}

/// Whether only its issuer can say where a credential's cluster is.
fn needs_issuer(catalog: &Catalog, name: &str) -> bool {
    let has_no_server = Cluster::read(catalog, name).is_ok_and(|cluster| cluster.server.is_none());
    has_no_server
        && has_cluster(catalog, name).unwrap_or(false)
        && catalog.definition(name).is_some_and(|one| one.kind != "kubernetes")
}

/// Whether the user `name` serves the credential of that name from `config`, or from a config that
/// is gone. A user that names no config counts if this run `covers_usual`.
fn is_served_from(files: &Kubeconfigs, name: &str, config: &Path, covers_usual: bool) -> bool {
    let exec = &files.get(&KeyPath::named("users", name))["user"]["exec"];
    let Some(call) = kubeconfig::call(exec) else { return false };
    let is_covered = match &call.options.common.config {
        Some(path) => path == config || arguments::missing(path).is_some(),
        None => covers_usual,
    };
    is_covered && kubeconfig::is_ours(exec) && call.name.as_deref() == Some(name)
}

/// The config that is found when none is named, if the named one includes it.
fn usual_config(app: &App) -> Option<Arc<Document>> {
    let usual = config::find_config(None).ok()?;
    let real = usual.path.canonicalize().ok()?;
    let files = app.catalog.document.files();
    let mut included = files.iter().skip(1).filter_map(|file| file.path.canonicalize().ok());
    included.any(|path| path == real).then(|| Arc::new(usual))
}

/// `None` for a credential that has no cluster.
fn entries(app: &App, catalog: &Catalog, name: &str) -> Result<Option<Entries>> {
    if !catalog.has(name) {
        return Ok(None);
    }
    let (definition, cluster) = (catalog.credential(name)?, Cluster::read(catalog, name)?);
    let settings =
        app.engine.output(Demand::default(), |cx| cluster.settings(cx, Some(&definition)));
    let mut context = json!({ "cluster": name, "user": name });
    if let Some(namespace) = &cluster.namespace {
        context["namespace"] = json!(namespace);
    }
    let settings = settings.map_err(|error| error.about(name))?;
    Ok(settings.map(|cluster| Entries { cluster, context }))
}

/// Adds or changes the entries of one credential.
fn update(
    setup: &mut SetupContext,
    files: &mut Kubeconfigs,
    written: &Written,
    name: &str,
    entries: Entries,
) -> Result<()> {
    add_user(setup, files, name, name)?;
    for (kind, mut settings) in [("cluster", entries.cluster), ("context", entries.context)] {
        let entry = place(kind, name);
        let file = files.file_for(&entry);
        for (key, now) in file.get(&entry.key(kind)).as_object().cloned().unwrap_or_default() {
            let last = written.setting(&entry, kind, &key);
            if *last == now {
                // It is still what an earlier run wrote, so it needs no `--force`.
                file.stage(&entry.key(kind).key(&key), settings.get(&key).cloned());
            } else if key == "namespace" && settings.get(&key) == Some(last) {
                // The person has switched namespaces, and the config has not.
                settings[&key] = now;
            }
        }
        merge(setup, file, kind, name, &settings)?;
    }
    Ok(())
}

/// If the user `name` is served from another config, removes its plugin, which needs `--force`.
/// Otherwise that config's credential would go to this one's server.
fn take_over_user(
    setup: &SetupContext,
    files: &mut Kubeconfigs,
    configs: &mut Configs,
    name: &str,
) -> Result<()> {
    let user = place("user", name);
    let (file, plugin) = (files.file_for(&user), user.key("user").key("exec"));
    let exec = file.get(&plugin);
    if !kubeconfig::is_ours(exec) {
        return Ok(());
    }
    let Some(words) = arguments::of(&exec["args"]) else { return Ok(()) };
    let mut config_of = |words: &[String]| {
        let named = arguments::config(words);
        let find = || config::real_path(named);
        configs.entry(named.map(Path::to_owned)).or_insert_with(find).clone()
    };
    if let Some(other) = config_of(&words)
        && config_of(&setup.flags).as_ref() != Some(&other)
    {
        setup.require_force(
            file,
            format!(
                "the user `{name}` gets its credential from another config, {}",
                other.display()
            ),
        )?;
        file.stage(&plugin, Value::Null);
    }
    Ok(())
}

/// Removes the entries of these names that `--all` made, unless the person has made them their own
/// or another context needs them.
fn remove(setup: &mut SetupContext, files: &mut Kubeconfigs, written: &Written, names: &[&str]) {
    for kind in KINDS {
        // For each entry of this kind, the first context that uses it.
        let mut dependents = BTreeMap::new();
        for (context, settings) in files.contexts() {
            if let Some(name) = settings[kind].as_str() {
                dependents.entry(name.to_owned()).or_insert_with(|| context.to_owned());
            }
        }
        for name in names {
            let entry = place(kind, name);
            if !written.has_made(&entry) {
                continue;
            }
            let now = &files.get(&entry)[kind];
            let has_changed = |key: &&str| now[*key] != *written.setting(&entry, kind, key);
            let cause = if ["cluster", "user", "server"].iter().any(has_changed)
                || !kubeconfig::conflicts(now).is_empty()
            {
                "you have changed it".to_owned()
            } else if let Some(context) = dependents.get(*name) {
                format!("the context `{context}` uses it")
            } else {
                files.file_for(&entry).stage(&entry, Value::Null);
                continue;
            };
            setup.notes.push(format!(
                "the config no longer has the {kind} `{name}`, but {cause}, so it stays"
            ));
        }
    }
    let current = kubeconfig::current_context();
    let is_gone =
        |name: &str| names.contains(&name) && files.get(&place("context", name)).is_null();
    if files.get(&current).as_str().is_some_and(is_gone) {
        files.file_for(&current).stage(&current, Value::Null);
    }
}

fn place(kind: &str, name: &str) -> KeyPath {
    KeyPath::named(&format!("{kind}s"), name)
}
