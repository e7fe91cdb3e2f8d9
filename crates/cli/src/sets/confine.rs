//! A set's `confine`.

use std::path::PathBuf;

use freshcred_core::Result;
use freshcred_core::config::{Item, Key, Shape};
use freshcred_net::proxy::Allowed;
use freshcred_run::confine::Settings;

pub(super) const KEYS: &[Key] = &[
    Key::new(
        "hosts",
        Shape::Texts,
        "More servers to reach: HOST, HOST:PORT, *.DOMAIN, or * for any public host.",
    ),
    Key::new("read", Shape::Texts, "More folders and files to read, such as a toolchain."),
    Key::new("write", Shape::Texts, "More folders and files to change, beside the current folder."),
    Key::new("keep", Shape::Texts, "More variables to inherit; * is a wildcard."),
    Key::new("git", Shape::Flag, "Let the command change .git, and so commit."),
];

#[derive(Default)]
pub(crate) struct Confine {
    pub(crate) settings: Settings,
    /// Patterns for [`Allowed::add`].
    pub(crate) hosts: Vec<String>,
}

impl Confine {
    pub(super) fn read(item: &Item) -> Result<Self> {
        let example = "write confine = {}, or confine = { hosts = [\"HOST\"], read = [\"PATH\"] }";
        let table = item.table().map_err(|error| error.hint(example))?;
        table.allow(&[KEYS])?;
        let paths = |key| -> Result<Vec<PathBuf>> {
            table.texts(key)?;
            table.get(key).iter().flat_map(Item::list).map(|path| path.path()).collect()
        };
        let hosts = table.texts("hosts")?;
        if let Some(host) = hosts.iter().find(|host| !Allowed::default().add(host)) {
            let error = table.require("hosts")?.error(format!("`{host}` is not a host"));
            return Err(error
                .hint("write HOST, HOST:PORT, *.DOMAIN or *, in ASCII, with no scheme or path"));
        }
        let (read, write) = (paths("read")?, paths("write")?);
        let settings =
            Settings { read, write, keep: table.texts("keep")?, git: table.flag("git")? };
        Ok(Self { settings, hosts })
    }

    /// The command may use what either set allows.
    pub(super) fn join(&mut self, later: Self) {
        let Settings { read, write, keep, git } = later.settings;
        self.settings.read.extend(read);
        self.settings.write.extend(write);
        self.settings.keep.extend(keep);
        self.settings.git |= git;
        self.hosts.extend(later.hosts);
    }
}
