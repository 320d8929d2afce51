//! Mints Snowflake IDs under a lease.
