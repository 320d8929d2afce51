//! No way to remove a safeguard reaches this binary, although a build of the whole workspace
//! turns on the libraries' `simulation` features for it.

use crate::support::{Run, flakelease};

#[test]
fn the_binary_holds_no_sabotage() {
    let binary = std::fs::read(env!("CARGO_BIN_EXE_flakelease")).unwrap();
    let text = String::from_utf8_lossy(&binary);
    assert!(text.contains("flakelease_common"), "the binary has no symbols to search");
    // The one implementation of `Safeguards` that ships is always inlined, and so has no symbol.
    for trace in ["safeguard..Safeguards$GT$", "with_safeguards", "flakelease_chaos", "naive-lease"]
    {
        assert!(!text.contains(trace), "{trace}");
    }
    flakelease("mint --sabotage naive-lease").run().fails(2, "--sabotage");
}
