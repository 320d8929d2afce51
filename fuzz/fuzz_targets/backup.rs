//! Any bytes are read as a backup or refused, with no panic and in bounded memory.
#![no_main]

use flakelease_coordinator::simulation::decode;

libfuzzer_sys::fuzz_target!(init: flakelease_fuzz::seed_from_coordinator("backup"), |bytes: &[u8]| {
    decode::backup(bytes);
});
