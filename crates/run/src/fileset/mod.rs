//! `[files.NAME]`: files that change as one, and who is told when they do.

mod folder;
mod notify;
mod state;
mod syncer;
mod verify;
mod written;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use freshcred_core::config::{Catalog, FOR_EACH, Item, Key, Shape, Table};
use freshcred_core::engine::OutputContext;
use freshcred_core::os::{self, Access};
use freshcred_core::{Error, Part, Program, Result, Secret, SecretBytes, Value};
use freshcred_net::handshake::{self, Endpoint};

use self::folder::{FileName, SetFile};
pub(crate) use self::notify::Notify;
use self::notify::OnChange;
pub use self::state::{Health, SetState};
pub(crate) use self::syncer::Supervision;
pub use self::syncer::{Syncer, Verbosity};
use crate::alarm::input_files;
use crate::total_size::TotalSize;

const KEYS: &[Key] = &[
    Key::new("dir", Shape::Text, "The folder to write the files to."),
    Key::new(
        "content",
        Shape::Map(&Shape::Either(&[Shape::Text, Shape::ValueWith(ACCESS_KEYS)])),
        "Each file's name and value.",
    ),
    Key::new(
        "on_change",
        OnChange::SHAPE,
        "What to do when the files change: run a command, send a signal, or restart. Default: none.",
    ),
    Key::new(
        "verify",
        Shape::List(&Shape::Either(&[Shape::Text, Shape::Table(&[handshake::KEYS])])),
        "The servers that must present the certificate.",
    ),
    Key::new(
        "verify_timeout",
        Shape::Duration,
        "How long the servers in `verify` get to present the new certificate. Default: 10s.",
    ),
    Key::new(
        "on_stale",
        Shape::Table(&[notify::COMMAND]),
        "A command to run, once for each certificate, if a server in `verify` does not present it.",
    ),
    Key::new(
        "poll_every",
        Shape::Duration,
        "The longest time between two syncs under --watch and exec. Default: 5m.",
    ),
];

/// For a whole set, or for one file.
const ACCESS_KEYS: &[Key] = &[
    Key::new(
        "mode",
        Shape::Either(&[Shape::Pattern("^ *0*[0-7]{1,3} *$"), Shape::Number]),
        "Permissions, in octal. Default: 0600.",
    ),
    Key::new("owner", NAME_OR_ID, "The owning user's name or number."),
    Key::new("group", NAME_OR_ID, "The owning group's name or number."),
];

const NAME_OR_ID: Shape = Shape::Either(&[Shape::Text, Shape::Number]);

pub struct FileSet {
    pub name: String,
    pub dir: PathBuf,
    /// The config that has the set.
    config: PathBuf,
    content: BTreeMap<FileName, (Value, Ownership)>,
    on_change: OnChange,
    verify: Vec<Endpoint>,
    verify_timeout: Duration,
    on_stale: Option<Program>,
    poll_every: Duration,
}

/// Names are looked up at each sync: a config may be read before its service is installed.
#[derive(Clone)]
struct Ownership {
    mode: u32,
    owner: Option<String>,
    group: Option<String>,
}

impl FileSet {
    pub const SHAPE: Shape = Shape::Table(&[KEYS, ACCESS_KEYS, &[FOR_EACH]]);

    /// Reads the named sets. A name that is given twice is read once.
    pub fn read_all(catalog: &Catalog, names: &[impl AsRef<str>]) -> Result<Vec<Self>> {
        let mut sets: Vec<Self> = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            if sets.iter().all(|set| set.name != name) {
                sets.push(Self::read(catalog, name)?);
            }
        }
        if !sets.is_empty() {
            refuse_shared_folders(catalog)?;
        }
        Ok(sets)
    }

    /// Reads one set, without comparing its folder with the others'.
    pub fn read(catalog: &Catalog, name: &str) -> Result<Self> {
        let table = catalog.named("files", name, "file set")?;
        table.allow(&[KEYS, ACCESS_KEYS])?;
        let usual = Ownership { mode: 0o600, owner: None, group: None }.overridden_by(&table)?;
        let files = table.require("content")?;
        let content =
            files.table()?.items().map(|item| file(&item, &usual)).collect::<Result<_>>()?;
        let verify = table.get("verify").iter().flat_map(Item::list).collect::<Vec<_>>();
        let (mut verify_timeout, mut on_stale) = (None, None);
        if !verify.is_empty() {
            verify_timeout = table.optional("verify_timeout", Item::duration)?;
            on_stale = table.optional("on_stale", notify::command)?;
        }
        let path = &catalog.document.path;
        let set = Self {
            name: name.to_owned(),
            dir: table.require("dir")?.path()?,
            config: std::path::absolute(path)
                .map_err(|error| Error::io("resolve", path, &error))?,
            content,
            on_change: table.optional("on_change", OnChange::read)?.unwrap_or(OnChange::None),
            verify: verify.iter().map(Endpoint::read).collect::<Result<_>>()?,
            verify_timeout: verify_timeout.unwrap_or(Duration::from_secs(10)),
            on_stale,
            poll_every: table
                .optional("poll_every", Item::ttl)?
                .unwrap_or(Duration::from_secs(300)),
        };
        table.finish()?;
        if set.content.is_empty() {
            return Err(files.expected("a table of at least one file"));
        }
        let inputs = input_files(set.values());
        for output in set.content.keys().map(|name| set.dir.join(name)) {
            if inputs.iter().any(|input| leads_to(input, &output)) {
                let path = output.display();
                let cause = format!("{path} is both an input of this set and one of its files");
                return Err(files
                    .error(cause)
                    .hint("keep the input in another folder, or under another name"));
            }
        }
        Ok(set)
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.content.values().map(|(value, _)| value)
    }

    pub fn is_on_disk(&self) -> bool {
        self.content.keys().all(|name| self.dir.join(name).exists())
    }

    /// Whether `on_change` signals or restarts the command of `exec`.
    pub fn needs_exec(&self) -> bool {
        matches!(self.on_change, OnChange::Supervised(_))
    }

    fn resolve(&self, cx: &mut OutputContext) -> Result<BTreeMap<FileName, SetFile>> {
        cx.prepare(self.values());
        let mut total = TotalSize::default();
        let file = |(name, (value, ownership)): (&FileName, &(Value, Ownership))| {
            let content: SecretBytes = match value {
                Value::Credential { .. } | Value::Template(_) => {
                    with_pem_ending(cx.value(value)?).into()
                }
                _ => cx.bytes(value)?,
            };
            total.add(content.expose())?;
            ensure_json_is_whole(cx, name, value, &content)?;
            Ok((name.clone(), SetFile { content, access: ownership.access()? }))
        };
        self.content.iter().map(file).collect()
    }
}

/// A folder that a sync has written.
pub struct Synced {
    pub dir: PathBuf,
    /// Its set, if the config still has that.
    set: Option<FileSet>,
}

impl Synced {
    /// Those of the config's sets that can be read, and all others that this account has synced.
    pub fn all(catalog: &Catalog) -> Vec<Self> {
        let mut all = BTreeMap::new();
        all.extend(os::FolderList::FILE_SETS.all().map(|dir| (dir, None)));
        for set in catalog.names("files").iter().flat_map(|name| FileSet::read(catalog, name)) {
            all.insert(set.dir.clone(), Some(set));
        }
        all.retain(|dir, _| SetState::of(dir).exists());
        all.into_iter().map(|(dir, set)| Self { dir, set }).collect()
    }

    /// The config that has written it, if that exists and is not this one.
    pub fn other_config(&self, config: &Path) -> Option<PathBuf> {
        SetState::of(&self.dir).written()?.other_config(config)
    }

    /// Removes all that a sync has put there, but for the copies of other files.
    pub fn remove(&self, timeout: Duration) -> Result<()> {
        let is_in_set = |name: &str| self.set.iter().any(|set| set.content.contains_key(name));
        written::remove(&self.dir, &is_in_set, timeout)
    }
}

impl Ownership {
    fn overridden_by(self, table: &Table) -> Result<Self> {
        let name_or_id =
            |item: &Item| item.text().or_else(|_| Ok(item.integer::<u32>()?.to_string()));
        Ok(Self {
            mode: table.optional("mode", Item::mode)?.unwrap_or(self.mode),
            owner: table.optional("owner", name_or_id)?.or(self.owner),
            group: table.optional("group", name_or_id)?.or(self.group),
        })
    }

    fn access(&self) -> Result<Access> {
        let id = |what: &str, name: &Option<String>, find: fn(&str) -> Option<u32>| {
            let Some(name) = name else { return Ok(None) };
            let unknown = || Error::config(format!("there is no {what} `{name}`"));
            find(name).map(Some).ok_or_else(|| unknown().hint("create it, or give a number"))
        };
        Ok(Access {
            mode: self.mode,
            owner: id("user", &self.owner, os::user_id)?,
            group: id("group", &self.group, os::group_id)?,
        })
    }
}

fn file(item: &Item, usual: &Ownership) -> Result<(FileName, (Value, Ownership))> {
    let name = FileName::parse(item.key).ok_or_else(|| {
        item.error(format!("`{}` is not a name for a file in this folder", item.key))
            .hint("use a plain name, with no slash and no `..` at its start")
    })?;
    if !item.is_table() {
        return Ok((name, (item.value()?, usual.clone())));
    }
    let table = item.table()?;
    if let Some(ending) = table
        .items()
        .find(|inner| (inner.is_table() && inner.key != "template") || inner.key == "pem")
    {
        return Err(item
            .error(format!("TOML reads the dot in `{}.{}` as nesting", item.key, ending.key))
            .hint(format!("write content.\"{}.{}\"", item.key, ending.key)));
    }
    // A new `Table`, since `items` has marked every key of the first one as read.
    let table = item.table()?;
    let ownership = usual.clone().overridden_by(&table)?;
    Ok((name, (table.value(ACCESS_KEYS)?, ownership)))
}

/// Fails if a field that is not escaped has broken a JSON file, or is misread in one of its strings.
fn ensure_json_is_whole(
    cx: &mut OutputContext,
    name: &FileName,
    value: &Value,
    content: &SecretBytes,
) -> Result<()> {
    let Value::Template(parts) = value else { return Ok(()) };
    if !name.as_str().ends_with(".json") {
        return Ok(());
    }
    let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(content.expose()).is_ok();
    let mut is_in_string = false;
    for part in parts {
        if let Value::Text(text) = part {
            let text = text.expose().replace(r"\\", "").replace(r#"\""#, "");
            is_in_string ^= text.matches('"').count() % 2 == 1;
        }
        if let Value::Credential { definition, part: Part::Field(field) } = part
            && (is_in_string || !is_json)
            && cx
                .value(part)?
                .expose()
                .contains(|c: char| matches!(c, '"' | '\\') || c.is_control())
        {
            let (file, name) = (name.as_str(), &definition.name);
            return Err(Error::config(format!(
                "{file} would be wrong, since `{field}` of `{name}` needs an escape"
            ))
            .hint(format!("write ${{{name}.{field}|json}} in its template")));
        }
    }
    Ok(())
}

/// Whether replacing `output` changes what `input` reads, by whatever links.
fn leads_to(input: &Path, output: &Path) -> bool {
    let place = |path: &Path| {
        let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
        folder.zip(path.file_name()).map_or(path.to_owned(), |(folder, name)| folder.join(name))
    };
    let next = |link: &PathBuf| Some(place(&link.parent()?.join(link.read_link().ok()?)));
    let output = place(output);
    std::iter::successors(Some(place(input)), next).take(40).any(|step| step == output)
}

/// Fails if two sets have the same folder, since each would remove the other's files.
fn refuse_shared_folders(catalog: &Catalog) -> Result<()> {
    let mut owners = BTreeMap::new();
    for name in catalog.names("files") {
        let item = catalog.named("files", name, "file set").ok().and_then(|table| table.get("dir"));
        let Some((dir, item)) = item.and_then(|item| Some((item.path().ok()?, item))) else {
            continue;
        };
        if let Some(other) = owners.insert(dir.canonicalize().unwrap_or(dir), name) {
            return Err(item
                .error(format!("the file sets `{other}` and `{name}` have the same folder"))
                .hint("join them, or give each a folder of its own"));
        }
    }
    Ok(())
}

/// Gives PEM back the last line ending that a field loses, so that the files can be concatenated.
fn with_pem_ending(content: Secret) -> Secret {
    let text = content.expose();
    if text.ends_with("-----") && text.contains("-----END ") {
        format!("{text}\n").into()
    } else {
        content
    }
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error + use<> {
    let path = PathBuf::from(path);
    move |error| {
        Error::io(action, &path, &error).hint("check the folder's owner, mode and free space")
    }
}
