//! One config for many people, and the commands of a working day.

mod for_each;
mod include;
mod init;
mod init_logins;
