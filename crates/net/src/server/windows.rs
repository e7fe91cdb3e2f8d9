//! A named pipe. By Windows's default, only its owner, administrators and SYSTEM can write to it.

use std::io;
use std::path::{Path, PathBuf};

use tokio::net::windows::named_pipe::{NamedPipeServer, ServerOptions};

use super::{Endpoint, Peers, Stream};

pub(super) struct Local {
    name: PathBuf,
    /// The instance that the next client gets. There always is one, so nobody can take the name.
    waiting: NamedPipeServer,
}

impl Local {
    /// Fails if the pipe exists, since its access list would then be its maker's.
    pub(super) fn open(name: &Path, _: Peers) -> io::Result<Self> {
        let waiting = options().first_pipe_instance(true).create(name)?;
        Ok(Self { name: name.to_owned(), waiting })
    }
}

impl Endpoint for Local {
    const IS_PUBLIC: bool = false;

    async fn accept(&mut self) -> io::Result<Stream> {
        let connected = self.waiting.connect().await;
        let pipe = std::mem::replace(&mut self.waiting, options().create(&self.name)?);
        connected?;
        Ok(Box::new(pipe))
    }
}

/// Always fails, since nothing is lent on Windows.
pub(crate) async fn connect(_: &Path) -> io::Result<Stream> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Windows has no limit on handles that a server could reach.
pub(super) fn descriptor_limit() -> Option<usize> {
    None
}

fn options() -> ServerOptions {
    let mut options = ServerOptions::new();
    options.reject_remote_clients(true);
    options
}
