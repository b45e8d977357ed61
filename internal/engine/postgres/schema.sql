CREATE TABLE nextid.meta (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    owner    text NOT NULL,
    version  integer NOT NULL
);
COMMENT ON TABLE nextid.meta IS 'The server or cluster that this schema belongs to, and its version.';

-- A sequence is read and set with no lock and no row.
CREATE SEQUENCE nextid.time_ms;

CREATE FUNCTION nextid.begin_work(expected_owner text, expected_version integer, now_ms bigint, writes boolean)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    latest bigint;
BEGIN
    SELECT last_value INTO latest FROM nextid.meta, nextid.time_ms
    WHERE owner = expected_owner AND version = expected_version AND NOT pg_is_in_recovery();
    IF NOT FOUND THEN
        RAISE 'the database is a standby, or its schema has changed hands or versions' USING ERRCODE = 'NX001';
    END IF;
    -- Every statement has an index that suits it, however old the statistics are.
    PERFORM set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
        set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('jit', 'off', true);
    IF NOT writes THEN
        RETURN latest;
    END IF;
    -- A server that is frozen must not keep rows locked for long, nor one lock hold up a whole batch.
    PERFORM set_config('idle_in_transaction_session_timeout', '4s', true), set_config('lock_timeout', '250ms', true);
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    IF now_ms > latest THEN
        PERFORM setval('nextid.time_ms', now_ms);
    END IF;
    RETURN latest;
END $$;
