//! kubectl. `setup kube` adds a user and, where they are known, its cluster and context.

mod all;
mod cluster;
pub(crate) mod current;
mod doctor;
pub mod helper;
mod kubeconfig;
mod kuberc;
pub(super) mod refreshing;
mod server;
pub(crate) mod together;
mod undo;
pub(crate) mod users;
mod wrap;

use std::path::PathBuf;

use clap::{Args, Command, CommandFactory as _};
use freshcred_core::config::{Catalog, Key};
use freshcred_core::shell;
use freshcred_core::{Demand, Error, Result, os};
use freshcred_dotfile::{Dotfile, Edit, KeyPath};
use freshcred_net::http::Address;
use serde_json::{Value, json};

use self::cluster::Cluster;
pub(crate) use self::cluster::has_cluster;
use self::kubeconfig::{Kubeconfigs, PLUGIN, V1, V1BETA1};
use self::server::Mismatch;
use self::undo::EarlierContexts;
use crate::app::{App, Common, from_user};
use crate::consumers::consumer::Consumer;
use crate::install::{Findings, SetupContext, arguments, helper_flags, paths};

/// Add a credential to the kubeconfig, or cache the exec plugins that are in it
#[derive(Args, Default)]
#[command(after_help = "\
The user, the cluster and the context are all called NAME. A kubernetes, rancher or aws-eks
credential knows its cluster; any other needs a `kube` table, --server or --cluster to get a context.

Examples:
  freshcred setup kube --wrap
  freshcred setup kube --all
  freshcred setup kube prod --server https://k8s.example.com --certificate-authority ca.pem
  freshcred setup kube prod --cluster kind-kind --namespace web
  freshcred setup kube prod --user admin --force    in place of that user's token
  freshcred setup kube prod --print > prod.yaml")]
pub(crate) struct Kube {
    /// A credential of the config
    name: Option<String>,
    /// Add every credential that has a cluster, and remove those that are gone
    #[arg(long, conflicts_with_all = ["name", "wrap", "print", "server", "certificate_authority", "cluster", "user", "context", "namespace"])]
    all: bool,
    /// Cache the answers of the exec plugins whose logout freshcred can see
    #[arg(long, conflicts_with_all = ["name", "print", "server", "certificate_authority", "cluster", "context", "namespace"])]
    wrap: bool,
    /// Write a whole kubeconfig with no secret to stdout, and change nothing
    #[arg(long, conflicts_with_all = ["undo", "kubeconfig"])]
    print: bool,
    /// The API server
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// The API server's CA, which is copied into the kubeconfig [default: the system's roots]
    #[arg(long, value_name = "FILE")]
    certificate_authority: Option<PathBuf>,
    /// The cluster's name, which may be one that is there already
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// The user's name; with --wrap, the only user to change, whatever its plugin
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// The context's name
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The context's namespace
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Keep the user's plugin, and run it in place of NAME while one of these variables is set
    #[arg(long, value_name = "VARIABLES", requires = "user", conflicts_with_all = ["wrap", "print"])]
    unless_set: Option<String>,
    /// The file to change [default: KUBECONFIG or ~/.kube/config, as for kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Consumer for Kube {
    const NAME: &str = "kube";
    const CONFIG_KEYS: &[Key] = &[];
    const CONFIG_FINDINGS: &[&str] = &["credential", "other-config"];
    const HELPER: Option<fn() -> Command> = Some(helper::KubeHelper::command);
    const DOCTOR: fn(&App, &mut Findings) -> Result<()> = doctor::check;
    const DIFFERENCE: Option<fn(&Edit) -> Option<String>> = Some(all::difference);

    fn for_all(_: &Catalog) -> Result<Option<Self>> {
        Ok(Some(Self { all: true, ..Self::default() }))
    }

    fn check_config(catalog: &Catalog) -> Result<()> {
        for name in catalog.names("credential") {
            Cluster::read(catalog, name)?;
        }
        Ok(())
    }

    fn setup(&self, setup: &mut SetupContext) -> Result<Vec<Dotfile>> {
        Self::change(std::slice::from_ref(self), setup)
    }

    /// The kubeconfig of `--print`. It may go to other machines, so the plugin is found by `PATH`.
    fn print(&self, app: &App, common: &Common) -> Result<Option<String>> {
        if !self.print {
            return Ok(None);
        }
        let setup = &SetupContext::new(app, false, helper_flags(common, true)?);
        let name = setup.credential(self.name.as_deref())?;
        let [cluster, user, context] = self.names(name);
        let settings =
            self.cluster_settings(setup.app, name, true)?.ok_or_else(|| no_cluster(cluster))?;
        let mut exec = exec(setup, PLUGIN, name);
        if let Some(args) = self.allow_server(app, name, &settings["server"], &exec)? {
            exec["args"] = args;
        }
        exec["installHint"] = "Install freshcred, and put freshcred-kube on PATH.".into();
        Ok(Some(freshcred_dotfile::to_yaml(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": cluster, "cluster": settings }],
            "users": [{ "name": user, "user": { "exec": exec } }],
            "contexts": [{ "name": context, "context": self.context_settings(app, name)? }],
            "current-context": context,
        }))))
    }
}

impl Kube {
    /// Makes the changes of commands that are of one kind, and for the same files.
    fn change(calls: &[Self], setup: &mut SetupContext) -> Result<Vec<Dotfile>> {
        let first = &calls[0];
        let mut files = Kubeconfigs::open(first.kubeconfig.as_deref())?;
        if first.wrap {
            let users = calls.iter().filter_map(|call| call.user.as_deref()).collect();
            wrap::change(setup, &mut files, &users)?;
            return Ok(files.0);
        }
        setup.undo_data = json!(EarlierContexts::of(&files));
        if first.all {
            all::change(setup, &mut files)?;
        } else {
            calls.iter().try_for_each(|call| call.add(setup, &mut files))?;
        }
        Ok(files.0)
    }

    /// Adds the user of one credential and, where they are known, its cluster and context.
    fn add(&self, setup: &mut SetupContext, files: &mut Kubeconfigs) -> Result<()> {
        let name = setup.credential(self.name.as_deref())?;
        let [cluster, user, context] = self.names(name);
        let is_first_context =
            files.0.iter().all(|file| kubeconfig::entries(file, "contexts").next().is_none());
        let plugin = KeyPath::named("users", user).key("user").key("exec");
        let old = files.get(&plugin).clone();
        add_user(setup, files, user, name)?;
        if let Some(variables) = &self.unless_set {
            wrap::keep_as_fallback(files.file_for(&plugin), &plugin, &old, variables)?;
        }

        let place = KeyPath::named("clusters", cluster);
        let is_known = !files.get(&place).is_null();
        // A cluster that the user picks is not overruled by the source's.
        let asks_source = !(is_known && self.cluster.is_some());
        let wants_context =
            self.cluster.is_some() || self.context.is_some() || self.namespace.is_some();
        match self.cluster_settings(setup.app, name, asks_source)? {
            Some(settings) => merge(setup, files.file_for(&place), "cluster", cluster, &settings)?,
            None if is_known => {}
            None if wants_context => return Err(no_cluster(cluster)),
            None => {
                if !files.clusters_by_user().contains_key(user) {
                    let fix = "add --server URL or --cluster NAME";
                    setup.notes.push(format!("no context uses the user `{user}`: {fix}"));
                }
                return Ok(());
            }
        }
        let server = &files.get(&place)["cluster"]["server"];
        if let Some(args) = self.allow_server(setup.app, name, server, files.get(&plugin))? {
            files.file_for(&plugin).stage(&plugin.key("args"), args);
        }
        let file = files.file_for(&KeyPath::named("contexts", context));
        merge(setup, file, "context", context, &self.context_settings(setup.app, name)?)?;

        let current = kubeconfig::current_context();
        match files.get(&current) {
            // With contexts and no current one, the person wants a bare kubectl to reach no cluster.
            Value::Null if is_first_context => files.file_for(&current).stage(&current, context),
            other if other == context => {}
            _ => setup.notes.push(format!(
                "to switch to it, run `kubectl config use-context {}`",
                shell::native_word(context)
            )),
        }
        Ok(())
    }

    fn names<'a>(&'a self, name: &'a str) -> [&'a str; 3] {
        [&self.cluster, &self.user, &self.context].map(|given| given.as_deref().unwrap_or(name))
    }

    fn cluster_settings(&self, app: &App, name: &str, asks_source: bool) -> Result<Option<Value>> {
        let definition = app.catalog.credential(name)?;
        let mut cluster = if asks_source && self.server.is_none() {
            Cluster::read(&app.catalog, name)?
        } else {
            Cluster::default()
        };
        if let Some(server) = &self.server {
            cluster.server =
                Some(Address::parse(server).map_err(|error| error.context("--server"))?);
        }
        if let Some(path) = &self.certificate_authority {
            let path = from_user(path)?;
            if !path.exists() {
                return Err(Error::config(format!("{} does not exist", path.display()))
                    .hint("check --certificate-authority"));
            }
            cluster.transport.ca_file = Some(path);
        }
        let source = asks_source.then_some(&definition);
        let settings = app.engine.output(Demand::default(), |cx| cluster.settings(cx, source))?;
        if settings.is_none() && self.certificate_authority.is_some() {
            return Err(
                Error::usage("--certificate-authority needs a server").hint("add --server URL")
            );
        }
        Ok(settings)
    }

    /// If the flags send the credential to a `server` that is not its own: the `args` that allow that.
    fn allow_server(
        &self,
        app: &App,
        name: &str,
        server: &Value,
        exec: &Value,
    ) -> Result<Option<Value>> {
        let is_chosen = self.server.is_some() || self.cluster.is_some();
        let (true, Some(server), Some(call)) = (is_chosen, server.as_str(), kubeconfig::call(exec))
        else {
            return Ok(None);
        };
        let mismatch = Mismatch::find(&app.catalog, name, server, &call.same_cluster)?;
        let words = arguments::of(&exec["args"]).unwrap_or_default();
        Ok(mismatch.map(|mismatch| mismatch.flag().into_iter().chain(words).collect()))
    }

    fn context_settings(&self, app: &App, name: &str) -> Result<Value> {
        let [cluster, user, _] = self.names(name);
        let mut settings = json!({ "cluster": cluster, "user": user });
        if let Some(namespace) =
            self.namespace.clone().or(Cluster::read(&app.catalog, name)?.namespace)
        {
            settings["namespace"] = json!(namespace);
        }
        Ok(settings)
    }
}

fn add_user(
    setup: &mut SetupContext,
    files: &mut Kubeconfigs,
    user: &str,
    name: &str,
) -> Result<()> {
    let (place, command) = (KeyPath::named("users", user), paths::program(PLUGIN)?);
    let (file, mut exec) = (files.file_for(&place), exec(setup, &command, name));
    if file.get(&place).is_null() {
        file.stage(&place, json!({ "name": user, "user": { "exec": exec } }));
        return Ok(());
    }
    let place = place.key("user");
    let old = file.get(&place).clone();
    for key in kubeconfig::conflicts(&old) {
        setup.require_force(file, format!("the user `{user}` already logs in with `{key}`"))?;
        file.stage(&place.key(key), Value::Null);
    }
    let (place, old) = (place.key("exec"), &old["exec"]);
    let served = kubeconfig::call(old).and_then(|call| call.name);
    if !(kubeconfig::is_ours(old) && served.as_deref() == Some(name)) {
        if !old.is_null() {
            let conflict = format!("the user `{user}` already has another exec plugin");
            setup.require_force(file, conflict)?;
        }
        file.stage(&place, exec);
        return Ok(());
    }
    // The entry may have been tuned by hand, so only what does not work is repaired.
    let path = kubeconfig::command_path(file, old["command"].as_str().unwrap_or_default());
    let is_outdated = !matches!(old["apiVersion"].as_str(), Some(V1 | V1BETA1));
    exec["args"] = setup.updated_args(&old["args"]);
    let repairs = [
        ("apiVersion", is_outdated),
        ("command", os::find_program(&path).is_none()),
        ("args", true),
        ("interactiveMode", old["interactiveMode"].is_null()),
        ("provideClusterInfo", true),
    ];
    for (key, is_due) in repairs {
        if is_due {
            file.stage(&place.key(key), exec[key].clone());
        }
    }
    Ok(())
}

/// Adds a cluster or a context, or gives the one of that name these settings.
fn merge(
    setup: &SetupContext,
    file: &mut Dotfile,
    kind: &str,
    name: &str,
    settings: &Value,
) -> Result<()> {
    cluster::ensure_can_be_provided(name, settings)?;
    let place = KeyPath::named(&format!("{kind}s"), name);
    if file.get(&place).is_null() {
        file.stage(&place, json!({ "name": name, kind: settings }));
        return Ok(());
    }
    let place = place.key(kind);
    for (key, value) in settings.as_object().into_iter().flatten() {
        // kubectl refuses a cluster that has a CA beside one of these.
        let conflicts: &[&str] = match key.as_str() {
            "certificate-authority-data" => &["certificate-authority", "insecure-skip-tls-verify"],
            _ => &[],
        };
        let changes =
            conflicts.iter().map(|conflict| (*conflict, &Value::Null)).chain([(&**key, value)]);
        for (key, value) in changes {
            let old = file.get(&place.key(key));
            if !old.is_null() && old != value && key != "namespace" {
                setup
                    .require_force(file, format_args!("the {kind} `{name}` has another `{key}`"))?;
            }
            file.stage(&place.key(key), value.clone());
        }
    }
    Ok(())
}

fn exec(setup: &SetupContext, command: &str, name: &str) -> Value {
    json!({
        // Some clients do not say which version they want, and the plugin then answers in this one.
        "apiVersion": V1BETA1,
        "command": command,
        "args": ([&setup.flags[..], &[name.to_owned()]].concat()),
        "interactiveMode": "IfAvailable",
        "provideClusterInfo": true,
    })
}

fn no_cluster(name: &str) -> Error {
    Error::usage(format!("the address of the cluster `{name}` is not known"))
        .hint("add --server URL")
}
