-- The example keeps to a schema of its own, and starts it afresh.
DROP SCHEMA IF EXISTS fencing_example CASCADE;
CREATE SCHEMA fencing_example;

-- The highest epoch that has written for each worker. One number for the whole cluster would
-- shut out every healthy holder but the newest.
CREATE TABLE fences (
    pool text,
    worker integer,
    epoch bigint NOT NULL,
    PRIMARY KEY (pool, worker)
);

-- Call it first in the transaction that writes. It locks the worker's row until the commit, so
-- no successor can get in between the check and the write.
CREATE FUNCTION fence(pool text, worker integer, epoch bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO fences VALUES (pool, worker, epoch)
    ON CONFLICT ON CONSTRAINT fences_pkey
    DO UPDATE SET epoch = excluded.epoch WHERE fences.epoch <= excluded.epoch;
    IF NOT FOUND THEN
        RAISE 'epoch % is stale: worker % of pool % has a later holder', epoch, worker, pool;
    END IF;
END $$;

CREATE TABLE orders (id bigint PRIMARY KEY, holder text NOT NULL);
