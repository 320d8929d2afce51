//! The chaos suite.
fn main() {}
