//! The lease table, Raft cluster and HTTP API of flakelease.
