//! The benchmark's floor. It is an example of the main package, so that it is built and linked
//! exactly as the real programs are.

fn main() {}
