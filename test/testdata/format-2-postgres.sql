SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA nextid;
CREATE FUNCTION nextid.begin_work(expected_owner text, expected_version integer, now_ms bigint, writes boolean) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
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
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE nextid.jobs (
    id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    created_at timestamp with time zone,
    finished_at timestamp with time zone,
    attempt bigint NOT NULL,
    priority integer NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    schedule text,
    unique_key bytea,
    parents json,
    details json NOT NULL,
    result bytea,
    payload bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000');
COMMENT ON COLUMN nextid.jobs.at IS 'When a waiting job is due, a running one''s lease ends, or one that is done or cancelled is removed.';
COMMENT ON COLUMN nextid.jobs.details IS 'The whole record, with the attempts. The server reads this, and not the columns that repeat it.';
CREATE FUNCTION nextid.lock_due_jobs(name text, due timestamp with time zone, level integer, from_at timestamp with time zone, from_id bigint, wanted integer) RETURNS SETOF nextid.jobs
    LANGUAGE plpgsql
    AS $$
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
CREATE TABLE nextid.job_counts (
    queue text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    slot integer NOT NULL,
    jobs bigint NOT NULL
)
WITH (fillfactor='20');
COMMENT ON TABLE nextid.job_counts IS 'Sum over the slots. Each writer has its own.';
CREATE TABLE nextid.job_edges (
    parent bigint NOT NULL,
    child bigint NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C"
);
COMMENT ON TABLE nextid.job_edges IS 'The parents of blocked jobs: w for one that the child waits for, and h for one that is done.';
CREATE TABLE nextid.link_counts (
    slot integer NOT NULL,
    links bigint NOT NULL
)
WITH (fillfactor='20');
COMMENT ON TABLE nextid.link_counts IS 'Sum over the slots. Each writer has its own.';
CREATE TABLE nextid.link_tags (
    tag text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE nextid.link_visits (
    visits bigint NOT NULL,
    last_visit_at timestamp with time zone,
    key text NOT NULL COLLATE pg_catalog."C",
    days bigint[]
)
WITH (fillfactor='80');
COMMENT ON COLUMN nextid.link_visits.days IS 'The visits of each day in UTC, back from that of the last visit.';
CREATE TABLE nextid.links (
    created_at timestamp with time zone,
    expires_at timestamp with time zone,
    ttl_seconds bigint,
    max_visits bigint,
    permanent boolean NOT NULL,
    used_up boolean NOT NULL,
    pass_query boolean NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    url_hash bytea,
    url text,
    tags text
);
COMMENT ON COLUMN nextid.links.url_hash IS 'For a shared link, the first 24 bytes of the URL''s SHA-256.';
COMMENT ON COLUMN nextid.links.url IS 'NULL for a link that has been deleted, whose key must not be generated again.';
CREATE TABLE nextid.meta (
    only_row boolean DEFAULT true NOT NULL,
    owner text NOT NULL,
    version integer NOT NULL,
    CONSTRAINT meta_only_row_check CHECK (only_row)
);
COMMENT ON TABLE nextid.meta IS 'The server or cluster that this schema belongs to, and its version.';
CREATE TABLE nextid.paused_queues (
    queue text NOT NULL COLLATE pg_catalog."C",
    since timestamp with time zone NOT NULL
);
CREATE TABLE nextid.schedules (
    name text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL,
    expr text NOT NULL,
    tz text NOT NULL,
    next_at timestamp with time zone,
    details json NOT NULL,
    payload bytea NOT NULL
);
CREATE SEQUENCE nextid.time_ms
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
INSERT INTO nextid.job_counts VALUES ('ranked', 'waiting', 474821, 1);
INSERT INTO nextid.job_counts VALUES ('ranked', 'waiting', 682744, 1);
INSERT INTO nextid.job_counts VALUES ('slow', 'waiting', 474821, 1);
INSERT INTO nextid.job_counts VALUES ('slow', 'waiting', 682744, -1);
INSERT INTO nextid.job_counts VALUES ('slow', 'running', 682744, 1);
INSERT INTO nextid.job_counts VALUES ('paused', 'waiting', 474821, 1);
INSERT INTO nextid.job_counts VALUES ('undone', 'blocked', 474821, 1);
INSERT INTO nextid.job_counts VALUES ('undone', 'waiting', 682744, 0);
INSERT INTO nextid.job_counts VALUES ('undone', 'cancelled', 682744, 1);
INSERT INTO nextid.job_counts VALUES ('extract', 'waiting', 474821, 1);
INSERT INTO nextid.job_counts VALUES ('transform', 'blocked', 474821, 1);
INSERT INTO nextid.job_counts VALUES ('warehouse', 'blocked', 474821, 1);
INSERT INTO nextid.job_edges VALUES (6937928270641891429, 6937928270654473933, 'w');
INSERT INTO nextid.job_edges VALUES (6937928270709002073, 6937928270709002074, 'w');
INSERT INTO nextid.job_edges VALUES (6937928270709002073, 6937928270709002075, 'w');
INSERT INTO nextid.job_edges VALUES (6937928270709002074, 6937928270709002075, 'w');
INSERT INTO nextid.jobs VALUES (6937928270490896681, '2072-06-01 00:50:00.159+00', '2072-06-01 00:50:00.159+00', NULL, 0, 0, 'ranked', 'waiting', NULL, NULL, NULL, '{"queue":"ranked","state":1,"at":3231967800159,"due":3231967800159,"created_ms":3231967800159,"allowed":3,"backoff_ms":5000,"charged":1027}', NULL, '\x6c6f77');
INSERT INTO nextid.jobs VALUES (6937928270499285428, '2072-06-01 00:50:00.161+00', '2072-06-01 00:50:00.161+00', NULL, 0, 9, 'ranked', 'waiting', NULL, NULL, NULL, '{"queue":"ranked","state":1,"at":3231967800161,"due":3231967800161,"created_ms":3231967800161,"allowed":3,"backoff_ms":5000,"charged":1228,"priority":9,"timeout_ms":60000}', NULL, '\x68696768');
INSERT INTO nextid.jobs VALUES (6937928270541228900, '2072-06-01 00:51:00.174+00', '2072-06-01 00:50:00.17+00', NULL, 1, 0, 'slow', 'running', NULL, '\x75', NULL, '{"queue":"slow","state":2,"at":3231967860174,"due":3231967800170,"created_ms":3231967800170,"allowed":1,"backoff_ms":5000,"attempts":[{"number":1,"token":1,"started_ms":3231967800173}],"unique":"dQ==","charged":1171,"timeout_ms":60000,"deadline":3231967860174}', NULL, '\x70');
INSERT INTO nextid.jobs VALUES (6937928270599948408, '2072-06-01 00:50:00.185+00', '2072-06-01 00:50:00.185+00', NULL, 0, 0, 'paused', 'waiting', NULL, NULL, NULL, '{"queue":"paused","state":1,"at":3231967800185,"due":3231967800185,"created_ms":3231967800185,"allowed":3,"backoff_ms":5000,"charged":1028}', NULL, '\x68656c64');
INSERT INTO nextid.jobs VALUES (6937928270654473933, '2072-06-01 00:50:00.197+00', '2072-06-01 00:50:00.197+00', NULL, 0, 0, 'undone', 'blocked', NULL, NULL, '[6937928270641891429]', '{"queue":"undone","state":0,"at":3231967800197,"due":3231967800197,"created_ms":3231967800197,"allowed":3,"backoff_ms":5000,"parents":1,"unmet":1,"charged":1229}', NULL, '\x6368696c64');
INSERT INTO nextid.jobs VALUES (6937928270641891429, '2072-06-02 00:50:01+00', '2072-06-01 00:50:00.194+00', '2072-06-01 00:50:00.202+00', 0, 0, 'undone', 'cancelled', NULL, '\x75', NULL, '{"queue":"undone","state":5,"at":3232054201000,"due":3231967800194,"keep_until":3232054201000,"created_ms":3231967800194,"finished_ms":3231967800202,"allowed":3,"backoff_ms":5000,"has_children":true,"unique":"dQ==","charged":1034}', NULL, '\x706172656e74');
INSERT INTO nextid.jobs VALUES (6937928270709002073, '2072-06-01 00:50:00.21+00', '2072-06-01 00:50:00.21+00', NULL, 0, 7, 'extract', 'waiting', 'etl', NULL, NULL, '{"queue":"extract","state":1,"at":3231967800210,"due":3231967800210,"created_ms":3231967800210,"allowed":3,"backoff_ms":5000,"has_children":true,"schedule":"etl","charged":1233,"priority":7,"timeout_ms":60000}', NULL, '\x73616c6573');
INSERT INTO nextid.jobs VALUES (6937928270709002074, '2072-06-01 00:50:00.21+00', '2072-06-01 00:50:00.21+00', NULL, 0, 7, 'transform', 'blocked', 'etl', NULL, '[6937928270709002073]', '{"queue":"transform","state":0,"at":3231967800210,"due":3231967800210,"created_ms":3231967800210,"allowed":3,"backoff_ms":5000,"parents":1,"unmet":1,"has_children":true,"schedule":"etl","charged":1440,"step":"clean","priority":7,"timeout_ms":60000}', NULL, '\x726f7773');
INSERT INTO nextid.jobs VALUES (6937928270709002075, '2072-06-01 00:50:00.21+00', '2072-06-01 00:50:00.21+00', NULL, 0, 7, 'warehouse', 'blocked', 'etl', NULL, '[6937928270709002073,6937928270709002074]', '{"queue":"warehouse","state":0,"at":3231967800210,"due":3231967800210,"created_ms":3231967800210,"allowed":3,"backoff_ms":5000,"parents":2,"unmet":2,"schedule":"etl","charged":1642,"step":"load","priority":7,"timeout_ms":60000}', NULL, '\x746f74616c73');
INSERT INTO nextid.link_counts VALUES (318075, 1);
INSERT INTO nextid.link_counts VALUES (474821, 1);
INSERT INTO nextid.link_counts VALUES (682744, 1);
INSERT INTO nextid.link_tags VALUES ('print', 'menu.pdf');
INSERT INTO nextid.link_tags VALUES ('print', 'tagged');
INSERT INTO nextid.link_tags VALUES ('summer', 'tagged');
INSERT INTO nextid.link_visits VALUES (3, '2072-06-01 00:00:00+00', 'tagged', '{1,2}');
INSERT INTO nextid.links VALUES ('2072-05-31 12:00:00.173+00', NULL, NULL, NULL, false, false, false, 'menu.pdf', 'alias', NULL, 'https://example.com/menu', 'print');
INSERT INTO nextid.links VALUES ('2072-06-01 00:50:00.151+00', NULL, NULL, NULL, false, false, true, 'tagged', 'alias', NULL, 'https://example.com/sale?a=1', 'print,summer');
INSERT INTO nextid.links VALUES ('2072-06-01 00:50:00.157+00', NULL, NULL, NULL, false, false, false, 'docs/café', 'alias', NULL, 'https://example.com/cafe', NULL);
INSERT INTO nextid.meta VALUES (true, 'e9c2fa0d-e653-4e40-afb7-d86affc1d3ce', 1);
INSERT INTO nextid.paused_queues VALUES ('paused', '2072-06-01 00:50:00.188+00');
INSERT INTO nextid.paused_queues VALUES ('empty', '2072-06-01 00:50:00.192+00');
INSERT INTO nextid.schedules VALUES ('weekdays', 'reports', '0 0 9 ? * 6L', 'UTC', '2072-06-24 09:00:00+00', '{"expr":"DIALECT QUARTZ 0 0 9 ? * 6L","tz":"UTC","dialect":"QUARTZ","dialect_named":true,"queue":"reports","payload_bytes":1,"misfire":"ONCE","overlap":"SKIP","attempts":3,"backoff_ms":5000,"origin_ms":3231967800206,"next_ms":3233984400000}', '\x70');
INSERT INTO nextid.schedules VALUES ('resting', 'ticks', '@hourly', 'UTC', NULL, '{"expr":"@hourly","tz":"UTC","queue":"ticks","payload_bytes":1,"misfire":"ONCE","overlap":"SKIP","attempts":3,"backoff_ms":5000,"origin_ms":3231967800207,"next_ms":3231968400000,"paused":true}', '\x70');
INSERT INTO nextid.schedules VALUES ('etl', 'extract', '@yearly', 'UTC', '2073-01-01 00:00:00+00', '{"expr":"@yearly","tz":"UTC","queue":"extract","payload_bytes":5,"misfire":"ONCE","overlap":"SKIP","attempts":3,"backoff_ms":5000,"priority":7,"timeout_ms":60000,"then":[{"name":"clean","queue":"transform","payload_bytes":4,"after":[0]},{"name":"load","queue":"warehouse","payload_bytes":6,"after":[0,1]}],"origin_ms":3231967800210,"next_ms":3250454400000,"last_job":6937928270709002073,"last_followers":[6937928270709002074,6937928270709002075]}', '\x73616c6573726f7773746f74616c73');
SELECT pg_catalog.setval('nextid.time_ms', 3231967800210, true);
ALTER TABLE ONLY nextid.job_counts
    ADD CONSTRAINT job_counts_pkey PRIMARY KEY (queue, state, slot);
ALTER TABLE ONLY nextid.job_edges
    ADD CONSTRAINT job_edges_pkey PRIMARY KEY (parent, kind, child);
ALTER TABLE ONLY nextid.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY nextid.link_counts
    ADD CONSTRAINT link_counts_pkey PRIMARY KEY (slot);
ALTER TABLE ONLY nextid.link_tags
    ADD CONSTRAINT link_tags_pkey PRIMARY KEY (tag, key);
ALTER TABLE ONLY nextid.link_visits
    ADD CONSTRAINT link_visits_pkey PRIMARY KEY (key);
ALTER TABLE ONLY nextid.links
    ADD CONSTRAINT links_pkey PRIMARY KEY (key);
ALTER TABLE ONLY nextid.meta
    ADD CONSTRAINT meta_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY nextid.paused_queues
    ADD CONSTRAINT paused_queues_pkey PRIMARY KEY (queue);
ALTER TABLE ONLY nextid.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (name);
CREATE INDEX jobs_by_priority ON nextid.jobs USING btree (queue, priority, at, id) WHERE ((state = 'waiting'::text) AND (priority > 0));
CREATE UNIQUE INDEX jobs_by_unique_key ON nextid.jobs USING btree (queue, unique_key) WHERE (unique_key IS NOT NULL);
CREATE INDEX jobs_in_order ON nextid.jobs USING btree (queue, state, at, id);
CREATE UNIQUE INDEX links_by_url ON nextid.links USING btree (url_hash) WHERE (url_hash IS NOT NULL);
