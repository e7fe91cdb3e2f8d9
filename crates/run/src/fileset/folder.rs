//! The layout on disk, as in a Kubernetes secret volume:
//!
//! ```text
//! cert.pem -> ..data/cert.pem
//! ..data   -> ..files-5f1c09ab
//! ```
//!
//! A generation is complete before `..data` points at it, and is never changed afterwards.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use freshcred_core::Clock as _;
use freshcred_core::os::{self, Access};
use freshcred_core::{Error, Result, Secret, SecretBytes, text};

use super::failed;
use super::state::WriteLock;

const DATA: &str = "..data";
const GENERATION: &str = "..files-";
const NEW_LINK: &str = "..link.tmp";

/// For a reader that has just followed `..data` to the old generation.
const READERS_GRACE: Duration = Duration::from_millis(20);

/// The name of a file that is in the folder itself, and is not one of the layout's own.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FileName(String);

pub(super) struct SetFile {
    pub(super) content: SecretBytes,
    pub(super) access: Access,
}

pub(super) struct SetFolder<'a>(pub(super) &'a Path);

impl SetFile {
    /// The content, unless it is binary.
    pub(super) fn text(&self) -> Option<Secret> {
        text::decode(self.content.expose().to_vec()).ok().map(Secret::from)
    }
}

impl FileName {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let is_plain = !text.contains(|c: char| matches!(c, '/' | '\\' | ':') || c.is_control());
        (is_plain && !matches!(text, "" | ".") && !text.starts_with(".."))
            .then(|| Self(text.to_owned()))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for FileName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl AsRef<Path> for FileName {
    fn as_ref(&self) -> &Path {
        self.0.as_ref()
    }
}

impl SetFolder<'_> {
    /// The name of the current generation, which is new for each new content.
    pub(super) fn generation(&self) -> Option<String> {
        fs::read_link(self.0.join(DATA)).ok()?.into_os_string().into_string().ok()
    }

    /// The names of the files in the current generation.
    pub(super) fn generated_names(&self) -> impl Iterator<Item = String> + use<> {
        list(&self.0.join(DATA))
    }

    pub(super) fn generated(&self, name: &str) -> PathBuf {
        self.0.join(DATA).join(name)
    }

    /// Fails if `..data` is another program's, as in a Kubernetes volume.
    pub(super) fn ensure_own_layout(&self) -> Result<()> {
        let data = self.0.join(DATA);
        if data.symlink_metadata().is_err()
            || self.generation().is_some_and(|name| is_generation(&name))
        {
            return Ok(());
        }
        Err(Error::config(format!("{} was not made by freshcred", data.display()))
            .hint("give the set a folder that no other program writes to"))
    }

    /// Makes the folder show these files, and repairs what a killed writer left. Returns
    /// whether they were new.
    pub(super) fn publish(
        &self,
        _: &WriteLock,
        files: &BTreeMap<FileName, SetFile>,
    ) -> Result<bool> {
        let is_new = !self.holds(files);
        if is_new {
            self.adopt(files)?;
            let generation = self.generate(|folder| {
                files.iter().try_for_each(|(name, file)| write(&folder.join(name), file))
            })?;
            self.link(DATA.as_ref(), generation.as_ref())?;
        }
        for name in files.keys().filter(|name| is_new || !self.is_link(name.as_ref())) {
            self.link(name.as_ref(), &Path::new(DATA).join(name))?;
        }
        let is_wanted = |name: &String| files.keys().any(|wanted| wanted.0 == *name);
        for name in list(self.0).filter(|name| !is_wanted(name) && self.is_link(name.as_ref())) {
            let path = self.0.join(name);
            fs::remove_file(&path).map_err(failed("remove", &path))?;
        }
        if is_new {
            os::sync_folder(self.0).map_err(failed("sync", self.0))?;
        }
        self.remove_old_generations();
        Ok(is_new)
    }

    /// Removes every link and generation.
    pub(super) fn remove(&self, _: &WriteLock) -> Result<()> {
        for name in Vec::from_iter(list(self.0)) {
            let path = self.0.join(&name);
            if is_generation(&name) {
                fs::remove_dir_all(&path).map_err(failed("remove", &path))?;
            } else if self.is_link(name.as_ref()) || [DATA, NEW_LINK].contains(&&*name) {
                fs::remove_file(&path).map_err(failed("remove", &path))?;
            }
        }
        Ok(())
    }

    fn holds(&self, files: &BTreeMap<FileName, SetFile>) -> bool {
        let data = self.0.join(DATA);
        list(&data).count() == files.len()
            && files.iter().all(|(name, SetFile { content, access })| {
                let path = data.join(name);
                let has_content = |found: fs::Metadata| {
                    access.describes(&found)
                        && found.len() == content.expose().len() as u64
                        && fs::read(&path).is_ok_and(|old| old == content.expose())
                };
                fs::metadata(&path).is_ok_and(has_content)
            })
    }

    /// Files that were there before freshcred cannot all be replaced at once. So they first become
    /// links to their own content, and then change together like any others.
    fn adopt(&self, files: &BTreeMap<FileName, SetFile>) -> Result<()> {
        let present: Vec<_> = files.keys().filter(|name| self.0.join(name).exists()).collect();
        if present.iter().all(|name| self.is_link(name.as_ref())) {
            return Ok(());
        }
        let generation = self.generate(|folder| {
            present.iter().try_for_each(|name| {
                let (shown, kept) = (self.0.join(name), folder.join(name));
                let old = shown.canonicalize().map_err(failed("read", &shown))?;
                let copied =
                    fs::hard_link(&old, &kept).or_else(|_| fs::copy(&old, &kept).map(drop));
                copied.map_err(failed("take over", &shown))
            })
        })?;
        self.link(DATA.as_ref(), generation.as_ref())?;
        present.iter().try_for_each(|name| self.link(name.as_ref(), &Path::new(DATA).join(name)))
    }

    fn generate(&self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<String> {
        let name = format!("{GENERATION}{}", text::hex(&os::random::<6>()));
        let folder = self.0.join(&name);
        os::create_open_folders(&folder).map_err(failed("create", &folder))?;
        fill(&folder)
            .and_then(|()| os::sync_folder(&folder).map_err(failed("sync", &folder)))
            .inspect_err(|_| drop(fs::remove_dir_all(&folder)))?;
        Ok(name)
    }

    /// Deletes all but the current generation. That also wakes a server that watches the files
    /// themselves, as kube-apiserver does.
    fn remove_old_generations(&self) {
        let current = self.generation();
        let is_old = |name: &String| is_generation(name) && Some(name) != current.as_ref();
        let old: Vec<_> = list(self.0).filter(is_old).collect();
        if !old.is_empty() {
            // Readers are other programs, so this is real time.
            os::System.sleep(READERS_GRACE);
        }
        for name in old {
            let _ = fs::remove_dir_all(self.0.join(name));
        }
    }

    /// Replaces a link in one rename. The temporary name is fixed, so killed writers leave one at most.
    fn link(&self, name: &Path, target: &Path) -> Result<()> {
        let (new, path) = (self.0.join(NEW_LINK), self.0.join(name));
        let _ = fs::remove_file(&new);
        os::symlink(target, &new)
            .and_then(|()| fs::rename(&new, &path))
            .map_err(failed("write", &path))
    }

    pub(super) fn is_link(&self, name: &Path) -> bool {
        fs::read_link(self.0.join(name)).is_ok_and(|target| target == Path::new(DATA).join(name))
    }
}

fn is_generation(name: &str) -> bool {
    let random = name.strip_prefix(GENERATION);
    random.is_some_and(|hex| hex.len() == 12 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn write(path: &Path, SetFile { content, access }: &SetFile) -> Result<()> {
    let mut file = os::private_file().create_new(true).open(path).map_err(failed("write", path))?;
    access.apply(&file).map_err(|error| {
        Error::io("set the owner and mode of", path, &error)
            .hint("only root can give a file to another user, or to a group that it is not in")
    })?;
    let written = file.write_all(content.expose()).and_then(|()| file.sync_all());
    written.map_err(failed("write", path))
}

fn list(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}
