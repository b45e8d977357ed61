CREATE TABLE nextid.links (
    created_at  timestamptz,
    expires_at  timestamptz,
    ttl_seconds bigint,
    max_visits  bigint,
    permanent   boolean NOT NULL,
    used_up     boolean NOT NULL,
    pass_query  boolean NOT NULL,
    key         text COLLATE "C" PRIMARY KEY,
    kind        text NOT NULL,
    url_hash    bytea,
    url         text,
    tags        text
);
CREATE UNIQUE INDEX links_by_url ON nextid.links (url_hash) WHERE url_hash IS NOT NULL;
COMMENT ON COLUMN nextid.links.url IS 'NULL for a link that has been deleted, whose key must not be generated again.';
COMMENT ON COLUMN nextid.links.url_hash IS 'For a shared link, the first 24 bytes of the URL''s SHA-256.';

CREATE TABLE nextid.link_visits (
    visits        bigint NOT NULL,
    last_visit_at timestamptz,
    key           text COLLATE "C" PRIMARY KEY,
    days          bigint[]
) WITH (fillfactor = 80);
COMMENT ON COLUMN nextid.link_visits.days IS 'The visits of each day in UTC, back from that of the last visit.';

CREATE TABLE nextid.link_counts (
    slot  integer PRIMARY KEY,
    links bigint NOT NULL
) WITH (fillfactor = 20);
COMMENT ON TABLE nextid.link_counts IS 'Sum over the slots. Each writer has its own.';

CREATE TABLE nextid.link_tags (
    tag text COLLATE "C",
    key text COLLATE "C",
    PRIMARY KEY (tag, key)
);
