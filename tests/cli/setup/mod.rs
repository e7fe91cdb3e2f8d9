//! `setup` and `doctor`.

mod doctor;
mod first_minute;
mod kube;
mod undo;
mod wiring;
