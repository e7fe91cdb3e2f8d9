//! The cache on disk: its states, its encryption, and what it keeps secret.

mod crashes;
mod encryption;
mod identity;
mod key_file;
mod keyrings;
mod secrecy;
mod storage;
