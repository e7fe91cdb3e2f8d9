//! A Unix socket.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, geteuid, getrlimit};
use tokio::net::UnixListener;

use super::{Endpoint, Peers, Stream};

/// Dropping this removes the socket's file.
pub(super) struct Local {
    socket: UnixListener,
    path: PathBuf,
    is_for_any_user: bool,
}

impl Local {
    pub(super) fn open(path: &Path, peers: Peers) -> io::Result<Self> {
        let socket = match UnixListener::bind(path) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && is_stale(path) => {
                fs::remove_file(path)?;
                UnixListener::bind(path)?
            }
            outcome => outcome?,
        };
        let is_for_any_user = peers == Peers::Borrowers { of_any_user: true };
        let local = Self { socket, path: path.to_owned(), is_for_any_user };
        fs::set_permissions(
            path,
            Permissions::from_mode(if is_for_any_user { 0o666 } else { 0o600 }),
        )?;
        Ok(local)
    }
}

impl Endpoint for Local {
    const IS_PUBLIC: bool = false;

    async fn accept(&mut self) -> io::Result<Stream> {
        loop {
            let (stream, _) = self.socket.accept().await?;
            let is_own = || {
                stream.peer_cred().is_ok_and(|peer| [0, geteuid().as_raw()].contains(&peer.uid()))
            };
            if self.is_for_any_user || is_own() {
                return Ok(Box::new(stream));
            }
        }
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// The soft limit on open files, if there is one.
pub(super) fn descriptor_limit() -> Option<usize> {
    getrlimit(Resource::Nofile).current?.try_into().ok()
}

pub(crate) async fn connect(path: &Path) -> io::Result<Stream> {
    loop {
        match tokio::net::UnixStream::connect(path).await {
            // The server's queue is full.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
            outcome => return Ok(Box::new(outcome?)),
        }
    }
}

fn is_stale(path: &Path) -> bool {
    let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    fs::symlink_metadata(path).is_ok_and(|found| freshcred_core::os::is_socket(&found))
        && std::os::unix::net::UnixStream::connect(path).is_err_and(refused)
}

#[cfg(test)]
mod tests {
    use std::io::{Read as _, Write as _};
    use std::os::unix::net::UnixStream;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::Duration;

    use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};

    use super::super::{Admission, Server, serve_local, start};
    use super::*;

    /// Answers each byte with the next higher one.
    fn counting_server(path: &Path) -> io::Result<Server> {
        serve_local(path, Peers::Helpers, |mut stream| {
            Box::pin(async move {
                while let Ok(byte) = stream.read_u8().await {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                    let next = tokio::task::spawn_blocking(move || byte + 1).await.unwrap();
                    stream.write_u8(next).await.unwrap();
                }
            })
        })
    }

    fn ask(mut client: &UnixStream, byte: u8) -> u8 {
        let mut reply = [0];
        client.write_all(&[byte]).unwrap();
        client.read_exact(&mut reply).unwrap();
        reply[0]
    }

    #[test]
    fn dropping_the_server_closes_its_connections_and_removes_its_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let server = counting_server(&path).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        let mut client = UnixStream::connect(&path).unwrap();
        assert_eq!(ask(&client, 1), 2);
        drop(server);
        assert_eq!(client.read(&mut [0]).unwrap(), 0);
        assert!(!path.exists());
    }

    #[test]
    fn a_stale_socket_is_replaced_and_a_served_one_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        drop(std::os::unix::net::UnixListener::bind(&path).unwrap());
        let _server = counting_server(&path).unwrap();
        assert_eq!(counting_server(&path).err().unwrap().kind(), io::ErrorKind::AddrInUse);
        assert_eq!(ask(&UnixStream::connect(&path).unwrap(), 1), 2);
    }

    #[test]
    fn clients_over_the_limit_wait_and_are_all_served() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let open = Arc::new(AtomicUsize::new(0));
        // Answers with the number of connections that were open when this one was accepted.
        let handle = move |mut stream: Stream, _: Admission| {
            let open = Arc::clone(&open);
            async move {
                let count = open.fetch_add(1, Ordering::SeqCst) + 1;
                stream.read_u8().await.unwrap();
                stream.write_u8(count as u8).await.unwrap();
                open.fetch_sub(1, Ordering::SeqCst);
            }
        };
        let _server = start(|| Local::open(&path, Peers::Helpers), 2, handle).unwrap();
        let clients: Vec<_> = (0..10).map(|_| UnixStream::connect(&path).unwrap()).collect();
        // The first stays open until the end.
        let counts: Vec<_> = clients[1..].iter().map(|client| ask(client, 0)).collect();
        assert_eq!(counts, [2; 9]);
        assert_eq!(ask(&clients[0], 0), 1);
    }
}
