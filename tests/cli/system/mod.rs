//! What the operating system can do to a process: signals, limits, modes and odd bytes.

mod bytes;
mod limits;
mod processes;
