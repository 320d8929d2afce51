//! The `flakelease` command line: parse, call a library, print.

fn main() {}
