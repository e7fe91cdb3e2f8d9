//! Whatever a cache entry holds, the engine serves something that has not expired.

use std::ffi::OsString;
use std::io;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use freshcred_core::cache::{Cache, Entry, Lock, Storage};
use freshcred_core::config::{Catalog, Document};
use freshcred_core::engine::{Context, Engine};
use freshcred_core::{
    Clock, Declaration, Definition, Demand, Environment, Fields, Force, Grant, Host, Job, Life,
    Moment, Registry, Result, Source, Timestamp, os,
};

const START: Timestamp = Timestamp(1_800_000_001_000);

static REGISTRY: Registry = Registry::of(&[&Declaration {
    name: "any",
    keys: &[],
    read: |_| Ok(Issuer),
    renew: Some(|_, cx, _, ttl| Ok(cx.now() + ttl)),
    check: Some(|_, _, _| Ok(None)),
    revokers: &[],
}]);

static DEFINITION: LazyLock<Arc<Definition>> = LazyLock::new(|| {
    let text = "credential.a.source = 'any'".to_owned();
    let document = Arc::new(Document::new("config.toml".into(), text));
    let catalog = Catalog::parse(&document, &REGISTRY, &os::System).expect("valid TOML");
    catalog.credential("a").expect("a valid credential")
});

struct Issuer;

/// A machine on which every slot holds the same entry.
struct Machine {
    entry: Mutex<Entry>,
    uptime: AtomicI64,
}

pub(crate) fn serve(input: &[u8]) {
    let Ok(entry) = serde_json::from_slice::<Entry>(input) else { return };
    for (minutes, force) in [(0, Force::No), (90, Force::No), (0, Force::Replace)] {
        let machine = Arc::new(Machine { entry: entry.clone().into(), uptime: 1000.into() });
        let engine = Engine::new(machine.clone(), Cache::new(machine), &REGISTRY);
        let demand =
            Demand { min_ttl: Duration::from_secs(minutes * 60), force, ..Demand::default() };
        match engine.get(&DEFINITION, demand) {
            Ok(served) => {
                assert!(served.expires_at.is_none_or(|end| end > engine.now()));
                let _ = (served.due_at(), served.return_at(engine.now()));
            }
            Err(error) => {
                // A stored failure that is dated after the start of the call counts as that call's own.
                let is_own = entry.written.wall >= START;
                assert!(force == Force::No || is_own, "--refresh does not help: {error}");
            }
        }
    }
}

impl Source for Issuer {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let life = Life::Until(cx.now() + Duration::from_secs(7200));
        Ok(Grant::new(Fields::token("new"), life))
    }
}

impl Clock for Machine {
    fn now(&self) -> Moment {
        let boot = self.uptime.load(Ordering::Relaxed);
        Moment { wall: Timestamp(START.0 + boot - 1000), boot }
    }

    fn boot_id(&self) -> String {
        "b".to_owned()
    }

    fn sleep(&self, span: Duration) {
        let slept = self.uptime.fetch_add(span.as_millis() as i64, Ordering::Relaxed);
        assert!(slept < 60_000, "it waits for ever");
    }
}

impl Environment for Machine {
    fn var_os(&self, _: &str) -> Option<OsString> {
        None
    }

    fn vars(&self) -> Vec<(OsString, OsString)> {
        Vec::new()
    }
}

impl Host for Machine {
    fn random(&self) -> u64 {
        0
    }

    fn say(&self, _: &str) {}

    fn has_person(&self) -> bool {
        false
    }

    fn can_wait_for_person(&self) -> bool {
        false
    }

    fn start_worker(&self, _: &Job, _: Duration) -> io::Result<()> {
        Ok(())
    }
}

impl Storage for Machine {
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        let mut entry = self.entry.lock().ok()?;
        entry.slot = serde_json::from_value(path.strip_suffix(".entry")?.into()).ok()?;
        serde_json::to_vec(&*entry).ok()
    }

    fn write(&self, _: &str, bytes: &[u8], _: bool) -> io::Result<()> {
        *self.entry.lock().expect("a panic ends the run") = serde_json::from_slice(bytes)?;
        Ok(())
    }

    fn exchange(&self, _: &str, _: u64, _: &[u8]) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn list(&self, _: &str) -> Vec<String> {
        Vec::new()
    }

    fn try_lock(&self, _: &str) -> io::Result<Option<Box<dyn Lock>>> {
        Ok(Some(Box::new(Free)))
    }
}

struct Free;

impl Lock for Free {
    fn describe(&self, _: &str) {}
}
