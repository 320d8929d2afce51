//! What a cluster of the first release cannot do until it is upgraded.

use std::path::Path;

use super::reports::advice_with;
use super::rig::copy_folder;
use crate::support::{Cluster, Run};

#[test]
fn what_needs_format_2_is_refused_with_the_next_step_and_works_after_it() {
    let mut cluster = Cluster::stopped(1);
    let recorded = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1/data");
    copy_folder(&recorded, &cluster.nodes[0].data_dir);
    cluster.start_all();
    cluster.nodes[0].wait_until_ready();
    let state = || ["pool list", "cluster limits"].map(|words| cluster.cli(words).run().ok());
    let (before, commands) = (
        state(),
        [
            "cluster limits --max-ttl 2h --backup backup",
            "cluster limits --max-skew 1s",
            "pool create solo --independent",
            "pool set solo --independent false",
            "counter create invoices",
            "counter show invoices",
            "mint --counter invoices",
        ],
    );

    advice_with(&cluster.nodes[0], &["has format 1", "run `flakelease cluster upgrade`"]);
    for words in commands {
        let said = cluster.cli(words).run().fails(1, "needs format 2");
        assert!(said.contains("flakelease cluster upgrade"), "{said}");
    }
    assert_eq!(state(), before);
    assert!(!cluster.dir().join("backup").exists());

    cluster.cli("cluster upgrade").run().ok();
    for words in commands {
        cluster.cli(words).run().ok();
    }
}
