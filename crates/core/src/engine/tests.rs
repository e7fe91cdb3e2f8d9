//! The engine as a whole, with a storage in memory and sources that count their calls.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use super::{Context, Engine};
use crate::cache::{Cache, CachedCredential, Lock, Storage};
use crate::config::{Catalog, Document, Item, Key, Setting, Shape, Table};
use crate::*;

const HOUR: Duration = Duration::from_secs(3600);

static REGISTRY: Registry = Registry::of(&[&Declaration {
    name: "model",
    keys: &[&[Key::new("parent", Shape::Text, ""), Key::new("words", Shape::Texts, "")]],
    read: Model::read,
    renew: Some(Model::renew),
    check: None,
    revokers: &[],
}]);

/// Gives a `number` that is new at each mint, and no token.
struct Model {
    parent: Option<Arc<Definition>>,
    owner: Value,
    mints: AtomicUsize,
}

/// Children can only be obtained if four of them are at it together.
static CHILDREN: Barrier = Barrier::new(4);

impl Model {
    fn read(table: &Table) -> Result<Self> {
        table.texts("words")?;
        let owner = table.implied(Value::Parameter("owner"));
        Ok(Self { parent: table.optional("parent", Item::parent)?, owner, mints: 0.into() })
    }

    fn renew(&self, cx: &mut Context, _: &CachedCredential, ttl: Duration) -> Result<Timestamp> {
        cx.session()?.save(Fields::default().with("renewed", "yes"));
        Ok(cx.now() + ttl)
    }
}

impl Source for Model {
    fn obtain(&self, cx: &mut Context) -> Result<Grant> {
        let number = self.mints.fetch_add(1, Ordering::SeqCst).to_string();
        let mut fields = Fields::default().with("number", number);
        fields.set("owner", cx.value(&self.owner).unwrap_or_default());
        if let Some(parent) = &self.parent {
            fields.set("parent", cx.credential(parent)?.field("number")?.clone());
            CHILDREN.wait();
        }
        Ok(Grant::new(fields, Life::Until(cx.now() + HOUR)))
    }
}

#[derive(Default)]
struct Machine {
    millis: AtomicI64,
    files: Mutex<BTreeMap<String, Vec<u8>>>,
    locks: Arc<Mutex<BTreeSet<String>>>,
    has_no_locks: bool,
}

struct MemoryLock(Arc<Mutex<BTreeSet<String>>>, String);

fn engine(machine: &Arc<Machine>) -> Engine {
    let engine = Engine::new(machine.clone(), Cache::new(machine.clone()), &REGISTRY);
    Engine { timeout: Some(HOUR), ..engine }
}

fn define(document: Document, names: &[&str]) -> Vec<Arc<Definition>> {
    let (document, env) = (Arc::new(document), Machine::default());
    let catalog = Catalog::parse(&document, &REGISTRY, &env).unwrap();
    names.iter().map(|name| catalog.credential(name).unwrap()).collect()
}

fn config(text: &str) -> Document {
    Document::new("config.toml".into(), text.to_owned())
}

fn field(engine: &Engine, definition: &Arc<Definition>, name: &str) -> String {
    engine.get(definition, Demand::default()).unwrap().field(name).unwrap().expose().to_owned()
}

#[test]
fn one_output_resolves_children_side_by_side_and_their_parent_once() {
    let names = ["a", "b", "c", "d"];
    let lines = names.map(|name| format!("{name} = {{ source = 'model', parent = 'p' }}\n"));
    let text = format!("[credential]\np.source = 'model'\n{}", lines.concat());
    for has_no_locks in [false, true] {
        let children = define(config(&text), &names);
        let engine = engine(&Arc::new(Machine { has_no_locks, ..Machine::default() }));
        let parents = engine.output(Demand::default(), |output| {
            let values: Vec<_> = children.iter().map(|one| Value::field(one, "parent")).collect();
            output.prepare(&values);
            values.iter().map(|value| output.value(value)).collect()
        });
        assert_eq!(parents, Ok(vec![Secret::from("0"); 4]));
    }
}

#[test]
fn an_entry_is_stored_where_no_file_can_be_locked() {
    let machine = Arc::new(Machine { has_no_locks: true, ..Machine::default() });
    let login = define(config("credential.a.source = 'model'"), &["a"]).remove(0);
    let numbers = [(); 2].map(|()| field(&engine(&machine), &login, "number"));
    assert_eq!(numbers, ["0", "0"]);
}

#[test]
fn a_consumers_parameter_counts_in_the_key() {
    let (machine, one) = (Arc::default(), &define(config("credential.a.source = 'model'"), &["a"]));
    let for_owner = |owner: &str| {
        let parameters = [("owner".to_owned(), owner.to_owned())].into();
        let engine = Engine { parameters, ..engine(&machine) };
        field(&engine, &one[0], "owner") + &field(&engine, &one[0], "number")
    };
    assert_eq!(["x", "y", "x"].map(for_owner), ["x0", "y1", "x0"]);
}

#[test]
fn what_a_source_saves_while_it_renews_is_stored() {
    let (machine, one) = (Arc::default(), &define(config("credential.a.source = 'model'"), &["a"]));
    engine(&machine).get(&one[0], Demand { min_ttl: 2 * HOUR, ..Demand::default() }).unwrap();
    let reports = maintenance::reports(&engine(&machine), Some("a"), |_| one[0].policy);
    assert_eq!(reports[0].entry.session_state.expose("renewed"), "yes");
}

#[test]
fn an_inline_definition_has_the_key_of_the_same_one_in_a_file() {
    let words = Setting::List(vec!["a\"\u{7F}".to_owned(), "b".to_owned()]);
    let settings = vec![("words", words), ("source", Setting::Text("model".to_owned()))];
    let inline = define(Document::inline("a b", settings), &["a b"]);
    let text = r#"credential."a b" = { source = "model", words = ["a\"\u007F", "b"] }"#;
    assert_eq!(inline[0].settings, define(config(text), &["a b"])[0].settings);
}

impl Clock for Machine {
    fn now(&self) -> Moment {
        let boot = self.millis.fetch_add(1, Ordering::SeqCst);
        Moment { wall: Timestamp(1_800_000_000_000 + boot), boot }
    }

    fn boot_id(&self) -> String {
        String::new()
    }

    #[expect(clippy::disallowed_methods, reason = "other threads need real time to get on")]
    fn sleep(&self, span: Duration) {
        std::thread::sleep(span);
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
        true
    }

    fn start_worker(&self, _: &Job, _: Duration) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl Storage for Machine {
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        mutex::lock(&self.files).get(path).cloned()
    }

    fn write(&self, path: &str, bytes: &[u8], _: bool) -> io::Result<()> {
        mutex::lock(&self.files).insert(path.to_owned(), bytes.to_vec());
        Ok(())
    }

    fn exchange(&self, _: &str, _: u64, _: &[u8]) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        mutex::lock(&self.files).remove(path);
        Ok(())
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let (files, prefix) = (mutex::lock(&self.files), format!("{folder}/"));
        files.keys().filter_map(|path| path.strip_prefix(&prefix)).map(str::to_owned).collect()
    }

    fn try_lock(&self, path: &str) -> io::Result<Option<Box<dyn Lock>>> {
        if self.has_no_locks {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let is_free = mutex::lock(&self.locks).insert(path.to_owned());
        Ok(is_free.then(|| Box::new(MemoryLock(self.locks.clone(), path.to_owned())) as _))
    }
}

impl Lock for MemoryLock {
    fn describe(&self, _: &str) {}
}

impl Drop for MemoryLock {
    fn drop(&mut self) {
        mutex::lock(&self.0).remove(&self.1);
    }
}
