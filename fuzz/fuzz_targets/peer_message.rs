//! Any bytes are read as a peer message or refused, with no panic and in bounded memory.
#![no_main]

use flakelease_coordinator::simulation::decode;

libfuzzer_sys::fuzz_target!(init: flakelease_fuzz::seed_from_coordinator("peer_message"), |bytes: &[u8]| {
    decode::peer_message(bytes);
});
