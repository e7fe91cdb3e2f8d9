//! `refreshing.hosts`: any HTTPS client gets the run's proxy, which adds each host's credential.

pub(super) mod borrowed;
mod bundles;
mod client_settings;
pub(crate) mod doctor;
mod outer_runs;
mod table;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshcred_core::{Definition, Error, Result, Value, VariableName, os};
use freshcred_net::proxy::{HTTPS_PORT, HostSettings, Target};
use freshcred_run::{Wire, Wiring};
use serde_json::json;

use self::client_settings::ClientSettings;
pub(crate) use self::outer_runs::leave_to_outer_runs;
pub(super) use self::table::{KEY, read};
use crate::app::outer_proxy::{self, Changed, Proxy, RECORD, Serving};

pub(crate) type Hosts = BTreeMap<Target, HostSettings>;

type Variables = BTreeMap<VariableName, Value>;

/// Clients refuse a CA with many more names.
const MOST_HOSTS: usize = 400;

/// The credentials behind the hosts of `sets`, and how the command gets the proxy. That passes the
/// hosts of `outer` on to those runs.
pub(crate) fn plan(
    sets: &[String],
    hosts: Hosts,
    outer: Vec<Serving>,
) -> Result<(Vec<Arc<Definition>>, Wire)> {
    if hosts.len() > MOST_HOSTS {
        let cause = format!("the sets have {} hosts, and the limit is {MOST_HOSTS}", hosts.len());
        return Err(Error::config(cause).hint("give the command only the hosts that it needs"));
    }
    let values = hosts.values().flat_map(HostSettings::values);
    let by_name = values.flat_map(Value::credentials).map(|one| (&one.name, Arc::clone(one)));
    let credentials = BTreeMap::from_iter(by_name).into_values().collect();
    let sets = sets.to_vec();
    Ok((credentials, Box::new(move |wiring| wire(wiring, sets, hosts, outer))))
}

fn wire(
    wiring: &mut Wiring,
    sets: Vec<String>,
    hosts: Hosts,
    mut runs: Vec<Serving>,
) -> Result<()> {
    let own = outer_runs::digests(wiring, &hosts);
    let mut ca = serve(wiring, hosts, &runs)?;
    if let Some(outer) = outer_proxy::get().filter(|_| !runs.is_empty()) {
        ca += &os::read_text(outer.proxy.ca_file.as_ref())?.unwrap_or_default();
    }
    if wiring.lending.is_some() {
        let hosts = Vec::from_iter(own.keys().chain(runs.iter().flat_map(|run| run.hosts.keys())));
        let directions = json!({ "sets": sets, "hosts": hosts, "ca": ca });
        return wiring.direct(KEY.name, directions, borrowed::follow);
    }
    runs.push(Serving { sets, url: wiring.proxy_url()?, hosts: own });
    give_proxy(wiring, runs, &ca)
}

/// Starts the run's proxy, which passes the hosts of `runs` on to those. Returns its CA.
fn serve(wiring: &mut Wiring, hosts: Hosts, runs: &[Serving]) -> Result<String> {
    wiring
        .serve_as_proxy(hosts, runs.iter().map(|run| (run.url.clone(), targets_of(run))).collect())
}

fn targets_of(run: &Serving) -> Vec<Target> {
    run.hosts.keys().filter_map(|host| Target::parse(host, HTTPS_PORT)).collect()
}

/// Leads the command's clients to the run's proxy. `ca` has the CAs of all `runs`.
fn give_proxy(wiring: &mut Wiring, mut runs: Vec<Serving>, ca: &str) -> Result<()> {
    let (url, ca_file) =
        (wiring.proxy_url()?, wiring.write("ca.pem", ca)?.to_string_lossy().into_owned());
    runs.retain(|run| !run.hosts.is_empty());

    let env = &*wiring.without_refreshing();
    let targets: Vec<_> = runs.iter().flat_map(targets_of).collect();
    let settings = ClientSettings::read(env);
    let mut given = bundles::write(wiring, ca, &targets, &settings)?;
    let routing = variables::for_proxy(env, &url, &targets, &settings)?;
    given.extend(routing.into_iter().map(|(name, value)| (name, value.into())));
    let mut changed = BTreeMap::new();
    for (name, value) in given {
        changed.insert(name.clone(), Changed::new(&value, env.var(&name)?));
        wiring.set(&name, value);
    }
    wiring.set(RECORD, json!(Proxy { runs, ca_file, changed }).to_string());
    Ok(())
}

/// Each variable that a host takes a secret from, with that host.
pub(crate) fn secret_variables(hosts: &Hosts) -> Vec<(String, String)> {
    let mut all = Vec::new();
    for (target, settings) in hosts {
        let names = settings.secret_values().filter_map(variable_of);
        all.extend(names.map(|name| (name.to_owned(), target.to_string())));
    }
    all
}

/// The variables that the hosts, or the credentials behind them, may take a secret from. `given` are
/// those of the sets.
pub(crate) fn all_secret_variables(hosts: &Hosts, given: &Variables) -> BTreeSet<String> {
    let own = hosts.values().flat_map(HostSettings::secret_values).filter_map(variable_of);
    let behind = hosts.values().flat_map(credentials_behind).flat_map(Definition::secret_variables);
    let of_commands = hosts.values().flat_map(|settings| read_by_commands(settings, given));
    own.chain(behind).chain(of_commands).map(str::to_owned).collect()
}

/// The variables in `given` that a command behind this host may take a secret from, as `gh auth token`
/// does with `GH_TOKEN`. Which ones it reads is unknown, so this goes by their names.
fn read_by_commands<'g>(settings: &HostSettings, given: &'g Variables) -> Vec<&'g str> {
    if !values_behind(settings).any(|value| matches!(value, Value::Command { .. })) {
        return Vec::new();
    }
    let is_secret =
        |name: &&str| ["KEY", "PASSWORD", "SECRET", "TOKEN"].iter().any(|end| name.ends_with(end));
    given.keys().map(|name| &**name).filter(is_secret).collect()
}

/// The values in a host's table, and in the tables of the credentials behind it.
fn values_behind(settings: &HostSettings) -> impl Iterator<Item = &Value> {
    let behind = credentials_behind(settings).into_iter().flat_map(|one| &one.values);
    settings.values().chain(behind).map(Value::undecoded)
}

fn credentials_behind(settings: &HostSettings) -> Vec<&Definition> {
    settings.values().flat_map(Value::credentials).flat_map(|one| one.with_ancestors()).collect()
}

fn variable_of(value: &Value) -> Option<&str> {
    match value.undecoded() {
        Value::Env { name, .. } => Some(name),
        _ => None,
    }
}
