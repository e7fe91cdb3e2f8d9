//! Obtains all that the command is given at its first start, and leaves tasks that keep it current.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use freshcred_core::engine::Served;
use freshcred_core::shell;
use freshcred_core::{Definition, Demand, Error, Fields, Force, Result, Value, debug};
use freshcred_net::server::Peers;

use crate::access::Access;
use crate::as_file::{self, AsFiles};
use crate::fileset::{FileSet, Notify, Supervision, Syncer, Verbosity};
use crate::frontend::Environment;
use crate::holdings::with_renewable_leases;
use crate::inherited::WithoutRefreshing;
use crate::lend::{Lending, Loan, Terms};
use crate::logins::Logins;
use crate::refresher::Refresher;
use crate::restart::Starts;
use crate::shared::{Message, Run};
use crate::socket::Door;
use crate::variables::Variables;
use crate::wiring::{Wire, Wiring};
use crate::{socket, variables};

/// All that a run gives its command.
#[derive(Default)]
pub struct Plan {
    pub variables: Variables,
    /// Variables that get the path of a file with the value.
    pub files: BTreeMap<String, Value>,
    pub file_sets: Vec<FileSet>,
    /// The cache's folder, which a file set notes for `status`.
    pub cache_dir: Option<PathBuf>,
    /// The credentials under each key of `refreshing`, and how its clients get them.
    pub refreshing: Vec<(Vec<Arc<Definition>>, Wire)>,
    /// Patterns of the inherited variables that the command does not get.
    pub unset: Vec<String>,
    /// The variables that the command lacks. The run answers for the credentials that read one.
    pub withheld: BTreeSet<String>,
    pub demand: Demand,
    /// `--restart`.
    pub restarts: bool,
    /// With these, all of the above goes to borrowers, and the command gets nothing.
    pub lending: Option<Terms>,
}

/// Lets a file set hand its credentials over, and notify the command.
struct FileSetOfRun {
    run: Arc<Run>,
    starts: Arc<Starts>,
    holder: String,
}

impl Plan {
    /// The credentials that the command is given, in any way.
    pub fn credentials(&self) -> impl Iterator<Item = &Arc<Definition>> {
        self.variables.values().flat_map(Value::credentials).chain(self.kept_current())
    }

    /// The credentials that are replaced while the command runs.
    fn kept_current(&self) -> impl Iterator<Item = &Arc<Definition>> {
        let values = self.files.values().chain(self.file_sets.iter().flat_map(FileSet::values));
        values.flat_map(Value::credentials).chain(self.refreshing.iter().flat_map(|(all, _)| all))
    }

    /// The logins whose end would harm the command. A variable outlasts the login behind it, unless
    /// it is that login or may be a lease of it.
    fn logins(&self) -> Logins {
        let exported: Vec<_> = self.variables.values().flat_map(Value::credentials).collect();
        let mut logins = Logins::behind(exported.iter().copied());
        logins.0.retain(|name, login| {
            self.restarts || login.can_renew() || exported.iter().any(|one| one.name == *name)
        });
        logins.0.extend(Logins::behind(self.kept_current()).0);
        logins
    }
}

/// Ends by having the supervisor start the command.
pub(crate) fn prepare(run: &Arc<Run>, plan: Plan, starts: &Arc<Starts>) -> Result<()> {
    let (logins, engine, min_ttl) = (plan.logins(), &starts.engine, plan.demand.min_ttl);
    let fetched = plan.refreshing.iter().flat_map(|(definitions, _)| definitions);
    let fetched: Vec<_> = fetched.map(|one| Value::field(one, Fields::TOKEN)).collect();
    let lent = Vec::from_iter(plan.credentials().map(|one| one.name.clone()));
    let first_moment = engine.host.now();
    let has_files = !plan.files.is_empty();
    let file_values: Vec<_> = plan.files.values().cloned().collect();
    let for_borrowers = plan.lending.as_ref().map(|_| Arc::default());
    let as_files =
        AsFiles { run: Arc::clone(run), values: plan.files, for_borrowers: for_borrowers.clone() };
    let as_files = Refresher::new(run, as_files);

    // `--min-ttl` applies to the logins behind `refreshing`, and not to what the command fetches again.
    let unhurried = Demand { min_ttl: Duration::ZERO, ..plan.demand };
    let mut demand = plan.demand;
    if !min_ttl.is_zero() && !fetched.is_empty() {
        let credentials = || fetched.iter().flat_map(Value::credentials);
        engine.output(unhurried, |cx| {
            credentials().try_for_each(|own| cx.credential(own).map(drop))
        })?;
        Logins::behind(credentials()).require_life(engine, min_ttl)?;
    }
    let obtain = |demand: Demand| {
        engine.output(demand, |cx| {
            let fetched = fetched.iter().filter(|_| min_ttl.is_zero());
            cx.prepare(starts.values.values().chain(&file_values).chain(fetched.clone()));
            let resolved = starts.resolve(cx)?;
            // With --refresh, everything is replaced in this one output, so that all parts of the
            // run get the same new credential.
            let in_file_sets = plan.file_sets.iter().flat_map(FileSet::values);
            let in_file_sets = in_file_sets.filter(|_| demand.force == Force::Replace);
            for definition in in_file_sets.chain(fetched).flat_map(Value::credentials) {
                cx.credential(definition)?;
            }
            Ok((resolved, as_files.resolve(cx)?))
        })
    };
    let obtain = |demand| {
        with_renewable_leases(demand, obtain, |(resolved, (_, in_files))| {
            [variables::sources_of(resolved), in_files.clone()].concat()
        })
    };
    let began = engine.now();
    let (mut resolved, mut files) = obtain(demand)?;
    demand.force = Force::No;
    if logins.offer_new(engine, &*run.frontend)? {
        (resolved, files) = obtain(demand)?;
    }

    let mut given = [variables::sources_of(&resolved), files.1.clone()].concat();
    let is_lent = plan.lending.is_some();
    let mut environment = if is_lent { Environment::new() } else { as_file::write(run, &files.0)? };
    if has_files {
        as_files.start(files)?;
    }
    for set in plan.file_sets {
        let holder = format!("files {}", set.name);
        let engine = run.registration.engine_for(&holder);
        let mut syncer = Syncer::new(set, engine, plan.cache_dir.clone(), demand, Verbosity::Quiet);
        syncer.supervise(FileSetOfRun {
            run: Arc::clone(run),
            starts: Arc::clone(starts),
            holder,
        })?;
        run.scheduler.add(syncer);
    }
    let mut of_sets = environment.clone();
    if !plan.refreshing.is_empty() {
        of_sets.extend(variables::texts(&resolved));
    }
    let of_sets = of_sets.into_iter().map(|(name, value)| (name.into(), value)).collect();
    let host = Arc::clone(&run.engine.host);
    let without_refreshing = WithoutRefreshing { of_sets, host, unset: plan.unset };
    let mut wiring = Wiring::new(run, without_refreshing, plan.withheld.clone());
    wiring.lending = plan.lending.map(|terms| Lending::new(run, terms, first_moment));
    for (_, wire) in plan.refreshing {
        wire(&mut wiring)?;
    }
    given.append(&mut wiring.sources);
    if let Some(files) = for_borrowers {
        let values = starts.values.named.values().chain(&file_values);
        Loan::begin(wiring, starts, values, files, &lent)?;
    } else {
        wiring.listen()?;
        environment.append(&mut wiring.environment);
        let (supplies, withheld) = (wiring.on_socket, plan.withheld);
        open_socket(Access { run: Arc::clone(run), supplies, withheld })?;
    }

    // A person may have taken so long to log in that what was obtained before is due by now.
    let has_aged =
        |served: &Served| served.refresh_at.is_some_and(|at| began < at && at <= engine.now());
    if variables::sources_of(&resolved).iter().any(has_aged) {
        resolved = starts.obtain()?;
    }
    if run.scope().is_private() {
        warn_of_own_logins(run, &given);
    }
    logins.announce(&run.engine, &run.scheduler);
    if run.engine.host.is_cancelled() {
        return Err(Error::cancelled());
    }
    let _ = starts.fixed.set(environment);
    starts.provide(resolved)
}

fn open_socket(access: Access) -> Result<()> {
    let (is_needed, access) = (!access.supplies.is_empty(), Arc::new(access));
    if !is_needed && access.withheld.is_empty() {
        return Ok(());
    }
    let (folder, door) = (Arc::clone(&access.run.folder), Door::Helpers(access));
    match folder.serve(None, Box::new(move |path| socket::serve(&door, path, Peers::Helpers))) {
        // Most commands run no freshcred, and so can do without.
        Err(error) if !is_needed => debug!("a freshcred inside the run cannot ask it: {error}"),
        outcome => outcome?,
    }
    Ok(())
}

/// Warns of each personal login that the command is given. Such a login is in the default scope, so
/// revoking the run's private scope does not end it.
fn warn_of_own_logins(run: &Run, given: &[Served]) {
    let definitions = given.iter().map(|served| &served.definition);
    let logins = definitions.filter(|one| one.source.storing().is_in_default_scope());
    for name in logins.map(|one| &one.name).collect::<BTreeSet<_>>() {
        run.warn(format_args!(
            "the command gets your own login `{name}`, which --revoke does not end; `freshcred logout {}` does", shell::last_word(name)
        ));
    }
}

impl Supervision for FileSetOfRun {
    fn hold(&self, sources: &[Served]) -> Result<()> {
        self.run.people.ensure_same(sources)?;
        self.run.hand_over(&self.holder, sources);
        Ok(())
    }

    fn notify(&self, notify: Notify) {
        match notify {
            Notify::Signal(signal) => self.run.messages.post(Message::Notify(signal)),
            Notify::Restart => self.starts.ask_for_restart(None),
        }
    }
}
