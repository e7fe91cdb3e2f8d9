//! A pseudo-terminal with a program in its foreground, as a person has.

use std::fs::{File, OpenOptions};
use std::io::{Read as _, Write as _};
use std::os::unix::fs::OpenOptionsExt as _;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::fs::OFlags;
use rustix::pty::{self, OpenptFlags};

use crate::{Cmd, poll, programs};

/// Its program is killed on drop.
pub struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    child: Child,
}

impl Terminal {
    /// Runs `cmd` as the leader of a new session, through `setsid` of util-linux.
    pub fn run(cmd: Cmd) -> Self {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)
            .expect("a pseudo-terminal");
        let name = pty::unlockpt(&master)
            .and_then(|()| pty::ptsname(&master, Vec::new()))
            .expect("its name");
        let side = || {
            let mut options = OpenOptions::new();
            options.read(true).write(true).custom_flags(OFlags::NOCTTY.bits().cast_signed());
            options.open(&*name.to_string_lossy()).expect("its other side")
        };
        let inner = cmd.into_inner();
        let mut command = Command::new(programs::find("setsid").expect("setsid is on PATH"));
        command.arg("--ctty").arg(inner.get_program()).args(inner.get_args()).env_clear();
        command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(inner.get_current_dir().expect("a sandbox's command"));
        let child =
            command.stdin(side()).stdout(side()).stderr(side()).spawn().expect("setsid runs");

        let (keyboard, screen) = (File::from(master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut output, shown) =
            (keyboard.try_clone().expect("a second handle"), Arc::clone(&screen));
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                shown.lock().expect("no panic under the lock").extend(&buffer[..count]);
            }
        });
        Self { keyboard, screen, child }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Everything that has been shown so far.
    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().expect("no panic under the lock")).into_owned()
    }

    #[track_caller]
    pub fn expect(&self, text: &str) {
        let start = std::time::Instant::now();
        while !self.screen().contains(text) {
            assert!(
                start.elapsed() < crate::PATIENCE,
                "the screen never showed {text:?}:\n{}",
                self.screen()
            );
            thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    pub fn type_keys(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).expect("the terminal is open");
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        poll("the terminal's program exits", || self.child.try_wait().expect("a child"))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
