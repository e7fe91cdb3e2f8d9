//! Each consumer's wire format, as pure functions.
