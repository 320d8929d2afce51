//! A set of workers reads back from its text, and holds what it lists.
#![no_main]

use flakelease_common::WorkerSet;

const SAMPLES: &[&str] = &["0-299,512", "7 – 9, 4294967295"];

libfuzzer_sys::fuzz_target!(init: flakelease_fuzz::seed("workers", SAMPLES), |text: &str| check(text));

fn check(text: &str) {
    if let Ok(set) = text.parse::<WorkerSet>() {
        let first: Vec<_> = set.iter().take(100).collect();
        assert_eq!(first.len() as u64, set.len().min(100));
        assert!(first.is_sorted_by(|a, b| a < b));
        assert!(first.into_iter().chain(set.last()).all(|worker| set.contains(worker)));
        assert_eq!(set.to_string().parse(), Ok(set));
    }
}
