//! What needs a real PostgreSQL. `.ci/postgres` starts one and runs these.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::support::{Cluster, Outcome, Run, flakelease};
use flakelease_common::{Id, Layout, WorkerId};

/// Runs `script` in a transaction that is never committed, in a zone with daylight saving.
fn psql(flags: &str, script: &str) -> Outcome {
    assert!(std::env::var_os("PGHOST").is_some(), "run this through .ci/postgres");
    let mut psql = Command::new("psql");
    psql.args(["-Xq", "--set=ON_ERROR_STOP=1"]).args(flags.split_whitespace());
    psql.env("PGTZ", "America/St_Johns")
        .feed(format!("BEGIN; CREATE SCHEMA test; SET search_path = test;\n{script};\nROLLBACK;"))
}

fn query(script: &str) -> Vec<String> {
    psql("--no-align --tuples-only", script).ok().lines().map(String::from).collect()
}

/// Each preset and a custom layout, with the functions that `sql` prints for it.
fn layouts() -> impl Iterator<Item = (Layout, String)> {
    let presets = ["twitter", "discord", "instagram", "sonyflake", "js53"];
    let fields = "time:38,sequence:5,worker:20";
    let custom = Layout::new(fields, Some(Duration::from_millis(7)), "2020-02-29".parse().ok());
    presets
        .map(|name| (name.parse().unwrap(), name.to_owned()))
        .into_iter()
        .chain([(custom.unwrap(), format!("{fields} --tick 7ms --origin 2020-02-29"))])
        .map(|(layout, flags)| (layout, flakelease(&format!("sql --layout {flags}")).run().ok()))
}

/// The lowest ID, the highest, and 200 scattered between them.
fn sample(layout: &Layout) -> Vec<Id> {
    let end = layout.end_tick().get() << layout.time_shift();
    let scattered = (0..=200_u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) % end);
    scattered.chain([end - 1]).map(|number| Id::try_from(number).unwrap()).collect()
}

#[test]
#[ignore = "needs PostgreSQL: run .ci/postgres"]
fn the_sql_functions_take_an_id_apart_as_the_library_does() {
    for (layout, mut script) in layouts() {
        let mut expected = Vec::new();
        for id in sample(&layout) {
            script += &format!(
                "SELECT (extract(epoch FROM flakelease_time({id})) * 1000000)::bigint,
                     flakelease_worker({id}), flakelease_sequence({id});"
            );
            let parts = layout.decode(id).unwrap();
            let micros = parts.time.unix_ms() * 1000;
            expected.push(format!("{micros}|{}|{}", parts.worker, parts.sequence));
        }
        assert_eq!(query(&script), expected, "{layout}");
    }
}

#[test]
#[ignore = "needs PostgreSQL: run .ci/postgres"]
fn the_lowest_id_of_an_instant_is_the_same_in_sql_as_in_the_library() {
    let ms = Duration::from_millis(1);
    for (layout, mut script) in layouts() {
        let mut cases = vec![
            ("NULL".to_owned(), String::new()),
            ("'-infinity'".to_owned(), "0".to_owned()),
            (format!("'{}'", layout.origin() - ms), "0".to_owned()),
            (format!("'{}'", layout.end()), i64::MAX.to_string()),
            ("'infinity'".to_owned(), i64::MAX.to_string()),
        ];
        for id in sample(&layout) {
            let start = layout.decode(id).unwrap().time;
            let lowest = layout.id_range(start, start + ms).unwrap().start().to_string();
            let last_microsecond = (start + layout.tick() - ms).to_string().replace('Z', "999Z");
            cases.push((format!("'{start}'"), lowest.clone()));
            cases.push((format!("'{last_microsecond}'"), lowest));
        }
        let (instants, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
        script
            .extend(instants.iter().map(|instant| format!("SELECT flakelease_min_id({instant});")));
        assert_eq!(query(&script), expected, "{layout}");
    }
}

#[test]
#[ignore = "needs PostgreSQL: run .ci/postgres"]
fn the_sql_functions_serve_as_partition_bounds_generated_columns_and_index_conditions() {
    let plan = query(&format!(
        "{}
         CREATE TABLE orders (
             id bigint PRIMARY KEY,
             created timestamptz GENERATED ALWAYS AS (flakelease_time(id)) STORED
         ) PARTITION BY RANGE (id);
         CREATE TABLE january PARTITION OF orders FOR VALUES
             FROM (flakelease_min_id('2026-01-01Z')) TO (flakelease_min_id('2026-02-01Z'));
         CREATE TABLE rest PARTITION OF orders DEFAULT;
         SET enable_seqscan = off;
         EXPLAIN SELECT * FROM orders
         WHERE id >= flakelease_min_id('2026-01-05Z') AND id < flakelease_min_id('2026-01-06Z')",
        flakelease("sql").run().ok()
    ))
    .join("\n");
    assert!(plan.contains("january_pkey") && !plan.contains("rest"), "{plan}");
}

#[test]
#[ignore = "needs PostgreSQL: run .ci/postgres"]
fn audit_reads_each_way_that_psql_prints_a_table() {
    let tick = Layout::TWITTER.round_down("2025-06-01".parse().unwrap());
    let first = Layout::TWITTER.encode(tick, WorkerId::new(9), 1).unwrap();
    let select = format!(
        "SELECT n, {first} + n AS id, E'say \"a,b\"\\nthen;' AS note, now()
         FROM generate_series(1, 300) n"
    );
    for flags in ["", "--tuples-only", "--csv", "--pset=title=Orders", "--pset=border=2"] {
        for style in ["ascii", "unicode"] {
            let table = psql(&format!("{flags} --pset=linestyle={style}"), &select).ok();
            let report = flakelease("audit --json").feed(table).json();
            assert!(
                report["count"] == 300 && report["reserve"] == "9",
                "{flags} {style}: {report}"
            );
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL: run .ci/postgres"]
fn a_frozen_holders_late_write_is_rejected_by_its_epoch() {
    let cluster = Cluster::start_with(3, "--max-skew 2s");
    cluster.cli("pool create fencing --range 0").run().ok();
    let example = Path::new(env!("CARGO_BIN_EXE_flakelease")).with_file_name("examples/fencing");
    let story =
        Command::new(example).env("FLAKELEASE_ENDPOINTS", cluster.endpoints().join(",")).run().ok();
    assert!(story.contains("first: thawed, and was rejected"), "{story}");
    assert!(story.contains("is stale: worker 0 of pool fencing"), "{story}");
    assert!(story.ends_with("the table has rows from: second\n"), "{story}");
}

#[test]
#[ignore = "needs PostgreSQL: run .ci/postgres"]
fn a_fence_shuts_out_only_earlier_holders_of_the_same_pool_and_worker() {
    let schema =
        include_str!("../../examples/fencing/schema.sql").replace("fencing_example", "spare");
    let after_nine = |call| psql("", &format!("{schema} SELECT fence('a', 0, 9); SELECT {call}"));
    for healthy in ["fence('a', 0, 9)", "fence('a', 0, 10)", "fence('a', 1, 8)", "fence('b', 0, 8)"]
    {
        after_nine(healthy).ok();
    }
    assert!(after_nine("fence('a', 0, 8)").stderr.contains("epoch 8 is stale"));
}
