//! Any bytes are read as a stored record or refused, with no panic and in bounded memory.
#![no_main]

use flakelease_coordinator::simulation::decode;

libfuzzer_sys::fuzz_target!(init: flakelease_fuzz::seed_from_coordinator("stored_record"), |bytes: &[u8]| {
    decode::stored_record(bytes);
});
