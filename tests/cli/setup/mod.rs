//! `setup` and `doctor`.

#[cfg(unix)]
mod doctor;
#[cfg(unix)]
mod first_minute;
mod kube;
#[cfg(unix)]
mod kubeconfig_forms;
#[cfg(unix)]
mod settings_files;
#[cfg(unix)]
mod undo;
pub(crate) mod wiring;
