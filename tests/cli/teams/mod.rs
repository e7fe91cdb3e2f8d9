//! One config for many people, and the commands of a working day.

pub(crate) mod first_day;
mod following;
mod for_each;
mod history;
mod include;
mod init;
mod init_logins;
mod kube_all;
mod loading;
mod login;
mod names;
mod namespaces;
mod settings;
mod startup_files;
mod switching;
