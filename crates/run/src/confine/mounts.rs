//! What a confined command sees of the person's files, and the check that no secret is among them.

use std::path::{Path, PathBuf};
use std::process::Command;

use freshcred_core::{Error, Result, os};

use super::{Settings, cannot_confine, system};

pub(super) struct Mounts {
    pub(super) current: PathBuf,
    /// A folder comes before what is in it.
    all: Vec<Mount>,
}

struct Mount {
    /// Where the command finds it.
    place: PathBuf,
    /// The same with no link in it.
    real: PathBuf,
    is_writable: bool,
}

/// A path that the command must be kept from.
pub struct Protected {
    pub path: PathBuf,
    /// What it is, in words.
    pub what: String,
    pub threat: Threat,
}

/// What the command must not do with a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Threat {
    /// See it, or anything in it.
    Reading,
    /// The same, unless it is in the system's folders, as a public CA file may be.
    ReadingOwn,
    /// See it as a whole. Parts of it may be named.
    ReadingAll,
    /// Change it, since the lender runs it or trusts it.
    Changing,
}

impl Mounts {
    pub(super) fn of(settings: &Settings) -> Result<Self> {
        let current = std::env::current_dir().map_err(cannot_confine)?;
        let mut mounts = Self { current: current.clone(), all: Vec::new() };
        for path in [&current].into_iter().chain(&settings.write) {
            let missing = |error| {
                Error::io("confine the command to", path, &error)
                    .hint("create it, or take it out of `confine.write`")
            };
            mounts.add(path, path.canonicalize().map_err(missing)?, true);
        }
        // A team's config may name a toolchain that only some have.
        for (path, real) in
            settings.read.iter().filter_map(|path| Some((path, path.canonicalize().ok()?)))
        {
            ensure_no_socket(&real)?;
            mounts.add(path, real, false);
        }
        // An earlier command may have made such a link, to choose what the next one sees.
        for path in settings.write.iter().chain(&settings.read) {
            if let Some(link) = steps_to(path)
                .into_iter()
                .find(|step| step.is_symlink() && mounts.is_inside_writable(step))
            {
                let (path, link) = (path.display(), link.display());
                return Err(cannot_confine(format_args!(
                    "{path} leads through the link {link}, which it can change"
                ))
                .hint("name the real path under `confine`"));
            }
        }
        Ok(mounts)
    }

    /// A later mount at the same place takes that of an earlier one.
    pub(super) fn add(&mut self, place: &Path, real: PathBuf, is_writable: bool) {
        // A program may find it by either path.
        for place in [place, &real] {
            self.all.retain(|other| other.place != place);
            let position = self.all.partition_point(|other| other.place.as_path() < place);
            self.all.insert(
                position,
                Mount { place: place.to_owned(), real: real.clone(), is_writable },
            );
        }
    }

    pub(super) fn writable(&self) -> impl Iterator<Item = &Path> {
        self.all.iter().filter(|mount| mount.is_writable).map(|mount| mount.place.as_path())
    }

    /// Whether the command could change what `path` leads to.
    pub(super) fn can_change(&self, path: &Path) -> bool {
        self.changing(path).is_some()
    }

    pub(super) fn ensure_apart_from(&self, protected: &[Protected]) -> Result<()> {
        let of_system = Vec::from_iter(system::paths().filter_map(|path| path.canonicalize().ok()));
        for Protected { path, what, threat } in protected {
            let real = steps_to(path).pop().unwrap_or_default();
            let shows = |folder: &&PathBuf| match threat {
                Threat::Reading | Threat::ReadingOwn => {
                    real.starts_with(folder) || folder.starts_with(&real)
                }
                Threat::ReadingAll => real.starts_with(folder),
                Threat::Changing => false,
            };
            let seen = self
                .all
                .iter()
                .map(|mount| &mount.real)
                .chain(of_system.iter().filter(|_| *threat != Threat::ReadingOwn))
                .find(shows);
            let (folder, verb) = match (seen, self.changing(path)) {
                (Some(folder), _) => (folder.as_path(), "see"),
                (None, Some(folder)) => (folder, "change"),
                (None, None) => continue,
            };
            let (is_current, folder) = (folder == self.current, folder.display());
            let hint = match (is_current, threat) {
                (true, Threat::ReadingAll) => "run it in a project's folder".to_owned(),
                (true, _) => {
                    format!("move that out of {folder}, or run the command in another folder")
                }
                (false, _) => format!("move that out of {folder}, or name less under `confine`"),
            };
            let cause = format!("in {folder} it could {verb} {what}, {}", path.display());
            return Err(cannot_confine(cause).hint(hint));
        }
        Ok(())
    }

    pub(super) fn add_to(&self, bubblewrap: &mut Command) {
        for Mount { place, real, is_writable } in &self.all {
            bubblewrap.arg(if *is_writable { "--bind" } else { "--ro-bind" }).arg(real).arg(place);
        }
    }

    /// The writable folder in which the command could change what `path` leads to.
    fn changing(&self, path: &Path) -> Option<&Path> {
        let steps = steps_to(path);
        let folders =
            self.all.iter().filter(|mount| mount.is_writable).map(|mount| mount.real.as_path());
        folders.into_iter().find(|folder| steps.iter().any(|step| step.starts_with(folder)))
    }

    fn is_inside_writable(&self, step: &Path) -> bool {
        self.all.iter().any(|mount| mount.is_writable && step.starts_with(&mount.real))
    }
}

/// A socket can be used through a read-only mount, and may lead to a program that runs commands outside.
fn ensure_no_socket(path: &Path) -> Result<()> {
    let inside = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let is_socket =
        |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| os::is_socket(&found));
    let Some(socket) = inside.chain([path.to_owned()]).find(is_socket) else { return Ok(()) };
    Err(cannot_confine(format_args!(
        "{} is a socket, and reading it means using it",
        socket.display()
    ))
    .hint("name less under `confine.read`, or allow it under `confine.write`"))
}

/// Each link on the way to `path`, and last the path that it leads to, which need not exist. None of
/// them has a link above it.
pub(super) fn steps_to(path: &Path) -> Vec<PathBuf> {
    /// The kernel's limit.
    const MOST_LINKS: usize = 40;
    let (mut steps, mut real, mut rest) = (Vec::new(), PathBuf::new(), path.to_owned());
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { break };
        let mut next = parts.as_path().to_owned();
        if part == std::path::Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
        }
        if let Some(target) = real.read_link().ok().filter(|_| steps.len() < MOST_LINKS) {
            steps.push(real.clone());
            real.pop();
            next = target.join(next);
        }
        rest = next;
    }
    steps.push(real);
    steps
}
