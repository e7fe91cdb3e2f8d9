//! `setup` and `doctor`.

mod doctor;
mod first_minute;
mod kube;
mod kubeconfig_forms;
mod settings_files;
mod undo;
mod wiring;
