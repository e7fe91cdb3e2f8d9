//! A disk that fails writes, fills up, and loses what was not synced.

use std::collections::BTreeSet;
use std::io;

use freshcred_core::cache::{Lock, Storage};

use crate::state::store::{File, Store};
use crate::units::Pid;
use crate::world::{self, World};

/// The store, as a process reaches it.
pub(crate) struct Files;

struct HeldLock(String);

impl World {
    /// As a power cut leaves the disk.
    pub(crate) fn tear_unsynced_files(&mut self) {
        for file in self.store.files.values_mut().filter(|file| !file.is_synced) {
            if self.rng.bool() {
                file.bytes.truncate(self.rng.usize(..=file.bytes.len()));
            }
        }
    }

    fn try_writing(&mut self, path: &str) -> io::Result<()> {
        self.process().effects += 1;
        if self.now >= self.store.full_until && !self.chance(self.odds.failed_write) {
            return Ok(());
        }
        self.log(format_args!("cannot write {path}"));
        self.leader().has_sent = true;
        let leader = self.process().leader;
        self.history.failed_to_write(leader, self.now);
        Err(io::ErrorKind::StorageFull.into())
    }

    /// The engine reads a lock's file only when it is going to wait for it.
    fn queue_for(&mut self, lock: &str) {
        if self.process().awaits.replace(lock.to_owned()).is_none() {
            self.process().queued_at = self.now;
        }
        let holder_for =
            |pid: &Pid| self.store.locks.get(self.processes[*pid].awaits.as_ref()?).copied();
        let mut ahead = std::iter::successors(holder_for(&self.current), holder_for).take(16);
        let is_circle = ahead.any(|pid| pid == self.current);
        self.require(!is_circle, format_args!("promise 2: a deadlock at {lock}"));
    }
}

fn call<T: Default>(operation: impl FnOnce(&mut World) -> io::Result<T>) -> io::Result<T> {
    if world::is_dying() {
        return Ok(T::default());
    }
    world::step();
    world::with(operation)
}

impl Storage for Files {
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        let read = call(|world| {
            if path.ends_with(".lock") {
                world.queue_for(path);
            } else {
                world.process().awaits = None;
            }
            Ok(world.store.files.get(path).map(|file| file.bytes.clone()))
        });
        read.ok()?
    }

    fn write(&self, path: &str, bytes: &[u8], sync: bool) -> io::Result<()> {
        call(|world| {
            world.try_writing(path).inspect_err(|_| {
                if path.ends_with(".record") {
                    world.history.unwritten += &String::from_utf8_lossy(bytes);
                }
            })?;
            world.log(format_args!("writes {path}"));
            let file = File { bytes: bytes.to_vec(), is_synced: sync };
            world.store.files.insert(path.to_owned(), file);
            Ok(())
        })
    }

    fn exchange(&self, _: &str, _: u64, _: &[u8]) -> io::Result<Vec<u8>> {
        unreachable!("only kubectl's callers are noted")
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        call(|world| {
            if world.store.files.remove(path).is_some() {
                world.log(format_args!("removes {path}"));
            }
            // A lock on a file that is gone keeps nobody out.
            world.store.locks.remove(path);
            Ok(())
        })
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let names = call(|world| {
            let below = world.store.files.keys().filter_map(|path| path.strip_prefix(&prefix));
            let names: BTreeSet<_> = below.filter_map(|rest| rest.split('/').next()).collect();
            Ok(names.into_iter().map(str::to_owned).collect())
        });
        names.unwrap_or_default()
    }

    fn try_lock(&self, path: &str) -> io::Result<Option<Box<dyn Lock>>> {
        call(|world| {
            world.process().effects += 1;
            if world.store.locks.contains_key(path) {
                return Ok(None);
            }
            if !world.store.files.contains_key(path) {
                world.try_writing(path)?;
            }
            world.log(format_args!("locks {path}"));
            world.process().awaits = None;
            world.store.files.entry(path.to_owned()).or_default();
            world.store.locks.insert(path.to_owned(), world.current);
            Ok(Some(Box::new(HeldLock(path.to_owned())) as _))
        })
    }
}

impl HeldLock {
    fn with(&self, action: impl FnOnce(&mut Store)) {
        world::with(|world| {
            if !world::is_dying() && world.store.locks.get(&self.0) == Some(&world.current) {
                action(&mut world.store);
            }
        });
    }
}

impl Lock for HeldLock {
    fn describe(&self, holder: &str) {
        // A real process id would make two runs of one seed differ.
        let holder = holder.trim_start_matches(|c: char| c.is_ascii_digit());
        self.with(|store| store.files.entry(self.0.clone()).or_default().bytes = holder.into());
    }
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        self.with(|store| _ = store.locks.remove(&self.0));
    }
}
