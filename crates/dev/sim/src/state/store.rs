//! The files and locks on the disk.

use std::collections::BTreeMap;

use crate::units::{Pid, Time};

#[derive(Default)]
pub(crate) struct Store {
    pub(crate) files: BTreeMap<String, File>,
    pub(crate) locks: BTreeMap<String, Pid>,
    pub(crate) full_until: Time,
}

#[derive(Default)]
pub(crate) struct File {
    pub(crate) bytes: Vec<u8>,
    pub(crate) is_synced: bool,
}

impl Store {
    pub(crate) fn free_locks_of(&mut self, pid: Pid) {
        self.locks.retain(|_, holder| *holder != pid);
    }

    pub(crate) fn has_record_of(&self, secret: &str) -> bool {
        let mut records = self.files.iter().filter(|(path, _)| path.ends_with(".record"));
        records.any(|(_, file)| String::from_utf8_lossy(&file.bytes).contains(secret))
    }

    pub(crate) fn paths(&self) -> Vec<String> {
        self.files.keys().cloned().collect()
    }
}
