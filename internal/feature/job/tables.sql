CREATE TABLE nextid.jobs (
    id          bigint PRIMARY KEY,
    at          timestamptz NOT NULL,
    created_at  timestamptz,
    finished_at timestamptz,
    attempt     bigint NOT NULL,
    priority    integer NOT NULL,
    queue       text COLLATE "C" NOT NULL,
    state       text COLLATE "C" NOT NULL,
    schedule    text,
    unique_key  bytea,
    parents     json,
    details     json NOT NULL,
    result      bytea,
    payload     bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000);
CREATE INDEX jobs_in_order ON nextid.jobs (queue, state, at, id);
CREATE INDEX jobs_by_priority ON nextid.jobs (queue, priority, at, id) WHERE state = 'waiting' AND priority > 0;
CREATE UNIQUE INDEX jobs_by_unique_key ON nextid.jobs (queue, unique_key) WHERE unique_key IS NOT NULL;
COMMENT ON COLUMN nextid.jobs.at IS 'When a waiting job is due, a running one''s lease ends, or one that is done or cancelled is removed.';
COMMENT ON COLUMN nextid.jobs.details IS 'The whole record, with the attempts. The server reads this, and not the columns that repeat it.';

CREATE TABLE nextid.job_edges (
    parent bigint,
    child  bigint,
    kind   text COLLATE "C",
    PRIMARY KEY (parent, kind, child)
);
COMMENT ON TABLE nextid.job_edges IS 'The parents of blocked jobs: w for one that the child waits for, and h for one that is done.';

CREATE TABLE nextid.job_counts (
    queue text COLLATE "C",
    state text COLLATE "C",
    slot  integer,
    jobs  bigint NOT NULL,
    PRIMARY KEY (queue, state, slot)
) WITH (fillfactor = 20);
COMMENT ON TABLE nextid.job_counts IS 'Sum over the slots. Each writer has its own.';

CREATE TABLE nextid.schedules (
    name    text COLLATE "C" PRIMARY KEY,
    queue   text NOT NULL,
    expr    text NOT NULL,
    tz      text NOT NULL,
    next_at timestamptz,
    details json NOT NULL,
    payload bytea NOT NULL
);

CREATE TABLE nextid.paused_queues (
    queue text COLLATE "C" PRIMARY KEY,
    since timestamptz NOT NULL
);

-- Locks a queue's due jobs in the order in which claims take them, from a priority and a place on.
-- It goes from one priority to the next, so that it never walks over jobs that are not yet due.
CREATE FUNCTION nextid.lock_due_jobs(name text, due timestamptz, level integer, from_at timestamptz, from_id bigint, wanted integer)
RETURNS SETOF nextid.jobs LANGUAGE plpgsql AS $$
DECLARE
    highest integer;
    locked  integer;
BEGIN
    LOOP
        SELECT coalesce(max(priority), 0) INTO highest FROM nextid.jobs
        WHERE queue = name COLLATE "C" AND state = 'waiting' AND priority > 0 AND priority <= level;
        IF highest < level THEN
            from_at := '-infinity';
        END IF;
        EXIT WHEN highest = 0;
        RETURN QUERY SELECT * FROM nextid.jobs
        WHERE queue = name COLLATE "C" AND state = 'waiting' AND priority > 0 AND priority = highest AND (at, id) >= (from_at, from_id) AND at <= due
        ORDER BY at, id LIMIT wanted FOR NO KEY UPDATE SKIP LOCKED;
        GET DIAGNOSTICS locked = ROW_COUNT;
        IF locked = wanted THEN
            RETURN;
        END IF;
        wanted := wanted - locked;
        level := highest - 1;
        from_at := '-infinity';
    END LOOP;
    RETURN QUERY SELECT * FROM nextid.jobs
    WHERE queue = name COLLATE "C" AND state = 'waiting' AND priority = 0 AND (at, id) >= (from_at, from_id) AND at <= due
    ORDER BY at, id LIMIT wanted FOR NO KEY UPDATE SKIP LOCKED;
END $$;
