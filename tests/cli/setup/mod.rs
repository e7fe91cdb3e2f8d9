//! `setup` and `doctor`.

#[cfg(unix)]
pub(crate) mod awkward_paths;
#[cfg(unix)]
mod doctor;
#[cfg(unix)]
mod first_minute;
pub(crate) mod kube;
mod kube_servers;
#[cfg(unix)]
mod kubeconfig_forms;
#[cfg(unix)]
mod settings_files;
#[cfg(unix)]
mod undo;
#[cfg(unix)]
mod uninstall;
pub(crate) mod wiring;
