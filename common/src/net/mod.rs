//! HTTP and TLS plumbing that the flakelease crates share. Not a stable interface.
