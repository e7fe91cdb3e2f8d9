//! The run's private folder, with its files and its socket. It is made on first use, and made again
//! if it is removed, as the runtime folder is at a logout.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use freshcred_core::engine::Engine;
use freshcred_core::maintenance::Registration;
use freshcred_core::{Error, Host, Result, SecretBytes, mutex, os};
use freshcred_net::server::Server;

use crate::alarm::Alarm;
use crate::scheduler::{Scheduler, Task};

/// Starts to serve a socket at a path.
type Serve = Box<dyn Fn(&Path) -> io::Result<Server> + Send>;

pub(crate) struct Folder {
    host: Arc<dyn Host>,
    registration: Arc<Registration>,
    scheduler: Scheduler,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    path: Option<PathBuf>,
    files: BTreeMap<String, SecretBytes>,
    socket: Option<(PathBuf, Serve, Option<Server>)>,
    is_closed: bool,
}

/// Makes the folder again.
struct Repair {
    folder: Arc<Folder>,
    alarm: Alarm,
    is_failing: bool,
}

impl Folder {
    pub(crate) fn new(
        engine: &Engine,
        registration: &Arc<Registration>,
        scheduler: &Scheduler,
    ) -> Arc<Self> {
        let (host, registration) = (Arc::clone(&engine.host), Arc::clone(registration));
        Arc::new(Self { host, registration, scheduler: scheduler.clone(), state: Mutex::default() })
    }

    /// Replaces a file, unless it has this content already.
    pub(crate) fn write(self: &Arc<Self>, name: &str, content: &[u8]) -> Result<PathBuf> {
        let mut state = mutex::lock(&self.state);
        let path = self.open(&mut state)?.join(name);
        if state.files.get(name).is_none_or(|earlier| earlier.expose() != content) {
            os::replace(&path, content).map_err(|error| Error::io("write", &path, &error))?;
            state.files.insert(name.to_owned(), content.to_vec().into());
        }
        Ok(path)
    }

    pub(crate) fn socket_path(self: &Arc<Self>) -> Result<PathBuf> {
        Ok(os::socket_in(&self.open(&mut mutex::lock(&self.state))?))
    }

    /// Serves a socket at `path`, or else at the usual place.
    pub(crate) fn serve(self: &Arc<Self>, path: Option<PathBuf>, serve: Serve) -> Result<()> {
        let mut state = mutex::lock(&self.state);
        let usual = os::socket_in(&self.open(&mut state)?);
        let path = path.unwrap_or(usual);
        let server = serve(&path).map_err(|error| Error::io("listen on", &path, &error))?;
        state.socket = Some((path, serve, Some(server)));
        Ok(())
    }

    /// Closes the socket, and lets nothing be written any more. The folder goes with the run's note.
    pub(crate) fn close(&self) {
        *mutex::lock(&self.state) = State { is_closed: true, ..State::default() };
    }

    /// The folder's path. It exists when this returns.
    fn open(self: &Arc<Self>, state: &mut State) -> Result<PathBuf> {
        if state.is_closed {
            return Err(Error::cancelled());
        }
        if let Some(path) = state.path.clone() {
            if !path.exists() {
                restore(state, &path).map_err(|error| Error::io("restore", &path, &error))?;
            }
            return Ok(path);
        }
        let base = os::run_folders().into_iter().find(|base| os::claim_folder(base).is_ok());
        let base = base.ok_or_else(|| {
            Error::other("there is no private folder for `as_file`, `refreshing` or `shell`")
                .hint("set TMPDIR to a writable folder")
        })?;
        let path = base.join(format!("run-{}", &self.registration.id.as_str()[..16]));
        // It is noted before it holds a secret, so that another process can remove it.
        self.registration.update(|note| note.folder = Some(path.clone()));
        os::create_private_folders(&path).map_err(|error| Error::io("create", &path, &error))?;
        let mut alarm = Alarm::new(self.host.clone()).watching([path.clone()]);
        alarm.snapshot_files();
        self.scheduler.add(Repair { folder: Arc::clone(self), alarm, is_failing: false });
        Ok(state.path.insert(path).clone())
    }
}

fn restore(state: &mut State, path: &Path) -> io::Result<()> {
    // Another user may have made a folder of the same name meanwhile.
    path.parent().map_or(Ok(()), os::claim_folder)?;
    os::claim_folder(path)?;
    let mut fill = || {
        for (name, content) in &state.files {
            os::replace(&path.join(name), content.expose())?;
        }
        // A named pipe is not in the folder, and so is still there.
        if let Some((socket, serve, server)) =
            state.socket.as_mut().filter(|own| own.0.starts_with(path))
        {
            // The old server goes first, since it removes the file at its path.
            *server = None;
            *server = Some(serve(socket)?);
        }
        Ok(())
    };
    fill().inspect_err(|_| drop(std::fs::remove_dir_all(path)))
}

impl Task for Repair {
    fn alarm(&self) -> &Alarm {
        &self.alarm
    }

    fn work(&mut self) {
        self.alarm.snapshot_files();
        let outcome = self.folder.open(&mut mutex::lock(&self.folder.state));
        let failure = outcome.err().filter(|_| !self.folder.host.is_cancelled());
        match &failure {
            Some(_) => self.alarm.retry(None),
            None => self.alarm.set(None),
        }
        if let (Some(error), false) = (&failure, self.is_failing) {
            self.folder.host.say(&format!("warning: the command's files were removed: {error}"));
        }
        self.is_failing = failure.is_some();
    }
}
