//! Where a lender's socket is, and who can reach it.
//!
//! A container's user is often not the lender's. So the socket and its folder are open to every
//! user, and a private folder above them keeps out all but those to whom the inner one is mounted.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshcred_core::cache::SocketFile;
use freshcred_core::{Result, os};
use freshcred_net::server::{Peers, Server};

use crate::shared::Run;
use crate::socket::{self, Door};

pub struct Place {
    pub path: PathBuf,
    /// The person has chosen it, so it does not go with the run's folder.
    is_named: bool,
}

impl Place {
    /// With no `named` path, it is in the run's folder.
    pub fn of(run: &Run, named: Option<PathBuf>) -> Result<Self> {
        let is_named = named.is_some();
        let usual = || Ok(run.socket_path()?.with_file_name("lent").join("socket"));
        named.map_or_else(usual, Ok).map(|path| Self { path, is_named })
    }

    pub(super) fn serve(&self, run: &Arc<Run>) -> Result<()> {
        let door = Door::Borrowers(Arc::downgrade(run));
        run.folder
            .serve(Some(self.path.clone()), Box::new(move |path| open(&door, path)))
            .map_err(|error| {
                error.hint(
                    "name a path of at most 100 bytes, where no other file and no other lender is",
                )
            })?;
        if self.is_named {
            run.registration.update(|note| note.socket = SocketFile::at(&self.path));
        }
        Ok(())
    }
}

fn open(door: &Door, path: &Path) -> io::Result<Server> {
    let folder = path.parent().unwrap_or(path);
    let is_new = !folder.exists();
    os::create_private_folders(folder)?;
    let is_private = |above: &Path| {
        above
            .metadata()
            .is_ok_and(|found| os::is_mine(above, &found) && os::is_private(above, &found))
    };
    let of_any_user = folder.canonicalize()?.ancestors().skip(1).any(is_private);
    if is_new && of_any_user {
        os::Access { mode: 0o755, owner: None, group: None }
            .apply(&std::fs::File::open(folder)?)?;
    }
    socket::serve(door, path, Peers::Borrowers { of_any_user })
}
