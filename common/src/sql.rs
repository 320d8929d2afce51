//! PostgreSQL functions that read a layout's IDs.

use crate::Layout;

/// SQL that defines `flakelease_time(id)`, `flakelease_worker(id)`, `flakelease_sequence(id)` and
/// `flakelease_min_id(instant)` for `layout`, in the current schema of PostgreSQL 14 or later.
///
/// They are immutable, so they can serve in indexes, generated columns and partition bounds.
pub fn postgres_functions(layout: &Layout) -> String {
    // Whole days are added apart from the rest, as an interval is multiplied in floating point.
    // Times go through `timestamp`, whose arithmetic does not depend on the session's zone.
    format!(
        "\
-- Functions for Snowflake IDs of the layout {layout}.

-- The start of the tick in which an ID was minted.
CREATE OR REPLACE FUNCTION flakelease_time(id bigint) RETURNS timestamptz{TRAITS}
RETURN (timestamp '1970-01-01'
    + ((id >> {time_shift}) * {tick} + {origin}) / 86400000 * interval '1 day'
    + ((id >> {time_shift}) * {tick} + {origin}) % 86400000 * interval '1 millisecond'
) AT TIME ZONE 'UTC';

CREATE OR REPLACE FUNCTION flakelease_worker(id bigint) RETURNS integer{TRAITS}
RETURN (id >> {worker_shift}) & {max_worker};

CREATE OR REPLACE FUNCTION flakelease_sequence(id bigint) RETURNS integer{TRAITS}
RETURN (id >> {sequence_shift}) & {max_sequence};

-- The lowest ID of the tick that an instant falls in: 0 before the layout's origin, and the
-- highest bigint once its time field has run out.
CREATE OR REPLACE FUNCTION flakelease_min_id(instant timestamptz) RETURNS bigint{TRAITS}
RETURN CASE
    WHEN extract(epoch FROM instant AT TIME ZONE 'UTC') * 1000 < {origin} THEN 0
    WHEN extract(epoch FROM instant AT TIME ZONE 'UTC') * 1000 >= {end} THEN {max_bigint}
    ELSE div(extract(epoch FROM instant AT TIME ZONE 'UTC') * 1000 - {origin}, {tick})::bigint << {time_shift}
END;
",
        tick = layout.tick().as_millis(),
        origin = layout.origin().unix_ms(),
        end = layout.end().unix_ms(),
        time_shift = layout.time_shift(),
        worker_shift = layout.worker_shift(),
        max_worker = layout.max_worker(),
        sequence_shift = layout.sequence_shift(),
        max_sequence = (1_u32 << layout.sequence_bits()) - 1,
        max_bigint = i64::MAX,
    )
}

// Not STRICT, which would keep PostgreSQL from inlining the CASE. NULL still gives NULL.
const TRAITS: &str = "\nLANGUAGE sql IMMUTABLE PARALLEL SAFE";
