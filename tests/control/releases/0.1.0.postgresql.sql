-- A PostgreSQL store as release 0.1.0 wrote it. Never edit this file.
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
CREATE FUNCTION public.note_page_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$BEGIN INSERT INTO page_changes VALUES (OLD.target_id); RETURN NULL; END$$;
CREATE FUNCTION public.note_target_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$BEGIN INSERT INTO page_changes VALUES (OLD.id); RETURN NULL; END$$;
CREATE FUNCTION public.tally_added() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN
        INSERT INTO tallies SELECT lane, slot, sum(urls), sum(unserved), sum(changed)
        FROM (SELECT added.lane, CAST(floor(added.due_at) AS bigint) / 600, 1, 1 * CAST(added.unserved_since IS NOT NULL AS integer), 1 * CAST(added.changed_at IS NOT NULL AS integer) FROM added)
            AS parts (lane, slot, urls, unserved, changed)
        GROUP BY lane, slot;
        RETURN NULL;
    END $$;
CREATE FUNCTION public.tally_moved() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN
        IF TG_OP = 'DELETE' THEN
            INSERT INTO tallies VALUES (OLD.lane, CAST(floor(OLD.due_at) AS bigint) / 600, -1, -1 * CAST(OLD.unserved_since IS NOT NULL AS integer), -1 * CAST(OLD.changed_at IS NOT NULL AS integer));
        ELSIF (OLD.lane, CAST(floor(OLD.due_at) AS bigint) / 600, 1, 1 * CAST(OLD.unserved_since IS NOT NULL AS integer), 1 * CAST(OLD.changed_at IS NOT NULL AS integer)) != (NEW.lane, CAST(floor(NEW.due_at) AS bigint) / 600, 1, 1 * CAST(NEW.unserved_since IS NOT NULL AS integer), 1 * CAST(NEW.changed_at IS NOT NULL AS integer)) THEN
            INSERT INTO tallies
            VALUES (OLD.lane, CAST(floor(OLD.due_at) AS bigint) / 600, -1, -1 * CAST(OLD.unserved_since IS NOT NULL AS integer), -1 * CAST(OLD.changed_at IS NOT NULL AS integer)), (NEW.lane, CAST(floor(NEW.due_at) AS bigint) / 600, 1, 1 * CAST(NEW.unserved_since IS NOT NULL AS integer), 1 * CAST(NEW.changed_at IS NOT NULL AS integer));
        END IF;
        RETURN NULL;
    END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.admin_calls (
    id bigint NOT NULL,
    at double precision NOT NULL,
    holder text NOT NULL,
    client text NOT NULL,
    method text NOT NULL,
    request text NOT NULL,
    outcome text NOT NULL
);
CREATE SEQUENCE public.admin_calls_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.admin_calls_id_seq OWNED BY public.admin_calls.id;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.announcements (
    site text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    changes integer NOT NULL
);
CREATE TABLE public.announcers (
    site text NOT NULL COLLATE pg_catalog."C",
    next_at double precision NOT NULL,
    failures integer NOT NULL
);
CREATE TABLE public.baselines (
    target_id bigint NOT NULL,
    revision integer NOT NULL,
    rule text NOT NULL COLLATE pg_catalog."C",
    acted_in bigint NOT NULL,
    probed_at double precision,
    data bytea NOT NULL
);
CREATE TABLE public.bodies (
    digest text NOT NULL COLLATE pg_catalog."C",
    gzip bytea NOT NULL
);
ALTER TABLE ONLY public.bodies ALTER COLUMN gzip SET STORAGE EXTERNAL;
CREATE TABLE public.bulk_purges (
    pattern text NOT NULL,
    at double precision NOT NULL
);
CREATE TABLE public.bundles (
    route text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    checksum bigint NOT NULL,
    noticed_at double precision,
    outcome text NOT NULL,
    sample text NOT NULL
);
CREATE TABLE public.canary_readings (
    route text NOT NULL COLLATE pg_catalog."C",
    rule text NOT NULL COLLATE pg_catalog."C",
    reading bytea NOT NULL
);
CREATE TABLE public.canary_samples (
    target_id bigint NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.clearings (
    id bigint NOT NULL,
    pattern text NOT NULL,
    after_id bigint NOT NULL
);
CREATE SEQUENCE public.clearings_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.clearings_id_seq OWNED BY public.clearings.id;
CREATE TABLE public.counters (
    name text NOT NULL COLLATE pg_catalog."C",
    value bigint NOT NULL
);
CREATE TABLE public.dispatch (
    paused boolean NOT NULL,
    next_grant_at double precision NOT NULL,
    last_token bigint NOT NULL
);
CREATE TABLE public.histories (
    target_id bigint NOT NULL,
    lines text NOT NULL
);
CREATE TABLE public.holds (
    route text NOT NULL COLLATE pg_catalog."C",
    since double precision NOT NULL,
    reason text NOT NULL,
    good_trials integer NOT NULL,
    next_trial_at double precision NOT NULL,
    tried_due_at double precision DEFAULT '0'::double precision NOT NULL,
    tried_id bigint DEFAULT '0'::bigint NOT NULL
);
CREATE TABLE public.invalidations (
    scope text NOT NULL COLLATE pg_catalog."C",
    at double precision NOT NULL,
    reason text NOT NULL
);
CREATE TABLE public.job_leases (
    job text NOT NULL COLLATE pg_catalog."C",
    fence bigint NOT NULL,
    until double precision NOT NULL
);
ALTER TABLE public.job_leases ALTER COLUMN fence ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.job_leases_fence_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.listings (
    target_id bigint NOT NULL,
    file_id bigint NOT NULL,
    walk integer NOT NULL
);
CREATE TABLE public.moves (
    source text NOT NULL,
    finished boolean NOT NULL
);
CREATE TABLE public.nodes (
    name text NOT NULL COLLATE pg_catalog."C",
    seen_at double precision NOT NULL,
    report bytea NOT NULL
);
CREATE TABLE public.notes (
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
CREATE TABLE public.one_offs (
    id bigint NOT NULL,
    target_id bigint NOT NULL,
    device text NOT NULL COLLATE pg_catalog."C",
    lease_token bigint,
    lease_until double precision
);
CREATE SEQUENCE public.one_offs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.one_offs_id_seq OWNED BY public.one_offs.id;
CREATE TABLE public.overrides (
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL,
    set_by text NOT NULL,
    set_at double precision NOT NULL
);
CREATE TABLE public.page_changes (
    target_id bigint NOT NULL,
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
CREATE TABLE public.pages (
    target_id bigint NOT NULL,
    device text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    size integer NOT NULL,
    headers text NOT NULL,
    modified_at double precision NOT NULL,
    rendered_at double precision NOT NULL,
    fresh_until double precision NOT NULL,
    generation integer NOT NULL,
    verified_at double precision NOT NULL,
    facts bytea NOT NULL,
    markdown_digest text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    markdown_size integer DEFAULT 0 NOT NULL,
    markdown_body text GENERATED ALWAYS AS (NULLIF(markdown_digest, ''::text)) STORED COLLATE pg_catalog."C"
);
CREATE TABLE public.previous_pages (
    target_id bigint NOT NULL,
    device text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    size integer NOT NULL,
    headers text NOT NULL,
    modified_at double precision NOT NULL,
    rendered_at double precision NOT NULL,
    fresh_until double precision NOT NULL,
    generation integer NOT NULL,
    verified_at double precision NOT NULL,
    facts bytea NOT NULL,
    markdown_digest text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    markdown_size integer DEFAULT 0 NOT NULL,
    markdown_body text GENERATED ALWAYS AS (NULLIF(markdown_digest, ''::text)) STORED COLLATE pg_catalog."C"
);
CREATE TABLE public.probe_passes (
    id bigint NOT NULL,
    started_by text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    dry_run boolean NOT NULL,
    reseed boolean NOT NULL,
    started_at double precision,
    heartbeat_at double precision,
    finished_at double precision,
    cancelled boolean DEFAULT false NOT NULL,
    progress bytea NOT NULL
);
CREATE SEQUENCE public.probe_passes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.probe_passes_id_seq OWNED BY public.probe_passes.id;
CREATE TABLE public.replicas (
    name text NOT NULL COLLATE pg_catalog."C",
    until double precision NOT NULL,
    report bytea NOT NULL
);
CREATE TABLE public.retired (
    key text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL COLLATE pg_catalog."C",
    at double precision NOT NULL,
    route text NOT NULL COLLATE pg_catalog."C",
    lastmod double precision
);
CREATE TABLE public.series (
    step integer NOT NULL,
    at bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    label text NOT NULL COLLATE pg_catalog."C",
    value double precision NOT NULL
);
CREATE TABLE public.sitemap_files (
    id bigint NOT NULL,
    sitemap_id bigint NOT NULL,
    url text NOT NULL COLLATE pg_catalog."C",
    etag text NOT NULL,
    last_modified text NOT NULL,
    children text NOT NULL,
    entries integer NOT NULL,
    complete_walk integer NOT NULL,
    done boolean DEFAULT false NOT NULL,
    is_feed boolean DEFAULT false NOT NULL
);
CREATE SEQUENCE public.sitemap_files_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sitemap_files_id_seq OWNED BY public.sitemap_files.id;
CREATE TABLE public.sitemaps (
    id bigint NOT NULL,
    url text NOT NULL COLLATE pg_catalog."C",
    from_settings boolean NOT NULL,
    walk integer NOT NULL,
    next_refresh_at double precision NOT NULL,
    refreshed_at double precision,
    last_walk bytea,
    unfinished_walk bytea,
    accepted_size integer DEFAULT 0 NOT NULL,
    admitted_at double precision DEFAULT '0'::double precision NOT NULL
);
CREATE SEQUENCE public.sitemaps_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sitemaps_id_seq OWNED BY public.sitemaps.id;
CREATE TABLE public.tallies (
    lane text NOT NULL COLLATE pg_catalog."C",
    slot bigint NOT NULL,
    urls integer NOT NULL,
    unserved integer NOT NULL,
    changed integer NOT NULL
);
CREATE TABLE public.targets (
    id bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    route text NOT NULL COLLATE pg_catalog."C",
    lane text NOT NULL COLLATE pg_catalog."C",
    standing text DEFAULT 'active'::text NOT NULL COLLATE pg_catalog."C",
    listed boolean DEFAULT false NOT NULL,
    cadence double precision NOT NULL,
    due_at double precision NOT NULL,
    first_seen_at double precision NOT NULL,
    last_visit_at double precision,
    lastmod double precision,
    changefreq double precision,
    gate_at double precision,
    generation integer DEFAULT 0 NOT NULL,
    changed_at double precision,
    purged_at double precision,
    wanted_until double precision,
    wanted_unlisted boolean DEFAULT false NOT NULL,
    lease_token bigint,
    lease_until double precision,
    refiled boolean DEFAULT false NOT NULL,
    strikes integer DEFAULT 0 NOT NULL,
    lost_leases integer DEFAULT 0 NOT NULL,
    rechecks integer DEFAULT 0 NOT NULL,
    cause text DEFAULT ''::text NOT NULL,
    outcome text DEFAULT ''::text NOT NULL,
    reason text DEFAULT ''::text NOT NULL,
    suspicion text DEFAULT ''::text NOT NULL,
    rendered_at double precision,
    fresh_until double precision,
    verified_at double precision,
    unserved_since double precision
)
WITH (autovacuum_vacuum_scale_factor='0.02');
CREATE SEQUENCE public.targets_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.targets_id_seq OWNED BY public.targets.id;
CREATE TABLE public.verdicts (
    target_id bigint NOT NULL,
    device text NOT NULL COLLATE pg_catalog."C",
    status integer NOT NULL,
    headers text NOT NULL,
    generation integer NOT NULL,
    verified_at double precision NOT NULL
);
CREATE TABLE public.watched_requests (
    target_id bigint NOT NULL,
    request bigint NOT NULL,
    path bigint NOT NULL
);
ALTER TABLE ONLY public.admin_calls ALTER COLUMN id SET DEFAULT nextval('public.admin_calls_id_seq'::regclass);
ALTER TABLE ONLY public.clearings ALTER COLUMN id SET DEFAULT nextval('public.clearings_id_seq'::regclass);
ALTER TABLE ONLY public.one_offs ALTER COLUMN id SET DEFAULT nextval('public.one_offs_id_seq'::regclass);
ALTER TABLE ONLY public.probe_passes ALTER COLUMN id SET DEFAULT nextval('public.probe_passes_id_seq'::regclass);
ALTER TABLE ONLY public.sitemap_files ALTER COLUMN id SET DEFAULT nextval('public.sitemap_files_id_seq'::regclass);
ALTER TABLE ONLY public.sitemaps ALTER COLUMN id SET DEFAULT nextval('public.sitemaps_id_seq'::regclass);
ALTER TABLE ONLY public.targets ALTER COLUMN id SET DEFAULT nextval('public.targets_id_seq'::regclass);
INSERT INTO public.admin_calls VALUES (1, 1800000000, 'admin', 'grpc-python-asyncio/1.86.1 grpc-c/59.0.0 (linux; chttp2) (127.0.0.1)', 'AddSitemap', '{"url": "/sitemap.xml"}', 'ok');
INSERT INTO public.admin_calls VALUES (2, 1800000000, 'admin', 'grpc-python-asyncio/1.86.1 grpc-c/59.0.0 (linux; chttp2) (127.0.0.1)', 'RenderNow', '{"url": "/gone"}', 'ok');
INSERT INTO public.admin_calls VALUES (3, 1800000000, 'admin', 'grpc-python-asyncio/1.86.1 grpc-c/59.0.0 (linux; chttp2) (127.0.0.1)', 'RunProbe', '', 'ok');
INSERT INTO public.admin_calls VALUES (4, 1800000000, 'admin', 'grpc-python-asyncio/1.86.1 grpc-c/59.0.0 (linux; chttp2) (127.0.0.1)', 'RunProbe', '', 'ok');
INSERT INTO public.admin_calls VALUES (5, 1800000000, 'admin', 'grpc-python-asyncio/1.86.1 grpc-c/59.0.0 (linux; chttp2) (127.0.0.1)', 'UpdateSettings', '{"set": {"serve.miss_wait": "2s"}}', 'ok');
INSERT INTO public.alembic_version VALUES ('0005');
INSERT INTO public.baselines VALUES (4, 2, '', 2, 1800000000, '\x0d29bb4c0d1a7f09deb49277564b63b412034745541a1c68747470733a2f2f73686f702e6578616d706c652f6170692f702f333a2508c8012208047e235ed822c8ca2a0810f462dc21d4fcfa320a120831313030332e35303801422408c8012208047e235ed822c8ca2a0810f462dca0059a2132091207313030332e353038015204d822c8ca222066373361386236646566343438643666326535633634663663343639633932302220663733613862366465663434386436663265356336346636633436396339323030014d4dda524e510000008074d2da41');
INSERT INTO public.baselines VALUES (1, 1, '', 0, 1800000000, '\x0d29bb4c0d1a580930ac27e0ac568d0412034745541a1c68747470733a2f2f73686f702e6578616d706c652f6170692f702f303a2408c8012208047e235ed822c8ca2a08d3a74ff7707f3a6632091207313030302e353038015204d822c8ca222033303936356335636436613964326238393839366130633937393530623232612220333039363563356364366139643262383938393661306339373935306232326128014d4dda524e510000008074d2da41');
INSERT INTO public.baselines VALUES (2, 1, '', 0, 1800000000, '\x0d29bb4c0d1a58091a627eb0e9d03fcb12034745541a1c68747470733a2f2f73686f702e6578616d706c652f6170692f702f313a2408c8012208047e235ed822c8ca2a08929654eec0565a5b32091207313030312e353038015204d822c8ca222032313763376566363639366632363735313265343665363866666639626163312220323137633765663636393666323637353132653436653638666666396261633128014d4dda524e510000008074d2da41');
INSERT INTO public.baselines VALUES (3, 1, '', 0, 1800000000, '\x0d29bb4c0d1a5809ea2bbb4e378fa17112034745541a1c68747470733a2f2f73686f702e6578616d706c652f6170692f702f323a2408c8012208047e235ed822c8ca2a0851c579c5102cfa1c32091207313030322e353038015204d822c8ca222061386166383962316235343930303133653338636430653533346662366434392220613861663839623162353439303031336533386364306535333466623664343928014d4dda524e510000008074d2da41');
INSERT INTO public.bodies VALUES ('217c7ef6696f267512e46e68fff9bac1', '\x1f8b08000000000002ffb3c9c9cccb56284acdb12d2ea9cc492dce484d2d51c8284a4db355d24fd44b2e2e56b2b3c930b40b28ca4f294d2e5130b4d107f26c0aec0c0d0c0cf54c0d6cf40bec00ba919cb543000000');
INSERT INTO public.bodies VALUES ('30965c5cd6a9d2b89896a0c97950b22a', '\x1f8b08000000000002ffb3c9c9cccb56284acdb12d2ea9cc492dce484d2d51c8284a4db355d24fd44b2e2e56b2b3c930b40b28ca4f294d2e5130b0d107f26c0aec0c0d0c0cf44c81dc023b0062aa511c43000000');
INSERT INTO public.bodies VALUES ('a8af89b1b5490013e38cd0e534fb6d49', '\x1f8b08000000000002ffb3c9c9cccb56284acdb12d2ea9cc492dce484d2d51c8284a4db355d24fd44b2e2e56b2b3c930b40b28ca4f294d2e5130b2d107f26c0aec0c0d0c8cf44c0d6cf40bec0093dbba9443000000');
INSERT INTO public.bodies VALUES ('f73a8b6def448d6f2e5c64f6c469c920', '\x1f8b08000000000002ffb3c9c9cccb56284acdb12d2ea9cc492dce484d2d51c8284a4db355d24fd44b2e2e56b2b3c930b40b28ca4f294d2e5130b6d107f26c0aec0c0d0c8cf54c0d6cf40bec004be0773d43000000');
INSERT INTO public.bundles VALUES ('default', 'https://shop.example/p/0', 3569145593, NULL, '', '');
INSERT INTO public.dispatch VALUES (false, 1799999999.900005, 5);
INSERT INTO public.histories VALUES (1, '1800000000 rendered 
');
INSERT INTO public.histories VALUES (2, '1800000000 rendered 
');
INSERT INTO public.histories VALUES (3, '1800000000 rendered 
');
INSERT INTO public.histories VALUES (5, '1800000000 suppressed gone: the origin says 404
');
INSERT INTO public.histories VALUES (4, '1800000000 change_found probe: price moved
1800000000 rendered 
');
INSERT INTO public.job_leases VALUES ('sitemap_walk', 12, 0);
INSERT INTO public.job_leases VALUES ('clearing', 10, 0);
INSERT INTO public.job_leases VALUES ('probe', 8, 0);
INSERT INTO public.job_leases VALUES ('housekeeping', 6, 0);
INSERT INTO public.job_leases VALUES ('sitemap_refresh', 4, 0);
INSERT INTO public.job_leases VALUES ('pruning', 2, 0);
INSERT INTO public.listings VALUES (1, 1, 1);
INSERT INTO public.listings VALUES (2, 1, 1);
INSERT INTO public.listings VALUES (3, 1, 1);
INSERT INTO public.listings VALUES (4, 1, 1);
INSERT INTO public.notes VALUES ('routing', '057ef5d2451aeeb1e344f7716e329a32aee507fba6d85b97dece80f3d008e64c');
INSERT INTO public.notes VALUES ('gated routes', '');
INSERT INTO public.notes VALUES ('probe_last_start', '1800000000.0');
INSERT INTO public.overrides VALUES ('serve.miss_wait', '2s', 'admin', 1800000000);
INSERT INTO public.page_changes VALUES (5, '756', '2026-12-26 09:23:49.366685+00');
INSERT INTO public.page_changes VALUES (4, '770', '2026-12-26 09:23:49.460618+00');
INSERT INTO public.pages VALUES (1, 'desktop', '30965c5cd6a9d2b89896a0c97950b22a', 67, '', 1800000000, 1800000000, 1800086400, 0, 1800000000, '\x0a0453686f7042091207313030302e35304804', '', 0, DEFAULT);
INSERT INTO public.pages VALUES (1, 'mobile', '30965c5cd6a9d2b89896a0c97950b22a', 67, '', 1800000000, 1800000000, 1800086400, 0, 1800000000, '\x0a0453686f7042091207313030302e35304804', '', 0, DEFAULT);
INSERT INTO public.pages VALUES (2, 'desktop', '217c7ef6696f267512e46e68fff9bac1', 67, '', 1800000000, 1800000000, 1800086400, 0, 1800000000, '\x0a0453686f7042091207313030312e35304804', '', 0, DEFAULT);
INSERT INTO public.pages VALUES (2, 'mobile', '217c7ef6696f267512e46e68fff9bac1', 67, '', 1800000000, 1800000000, 1800086400, 0, 1800000000, '\x0a0453686f7042091207313030312e35304804', '', 0, DEFAULT);
INSERT INTO public.pages VALUES (3, 'desktop', 'a8af89b1b5490013e38cd0e534fb6d49', 67, '', 1800000000, 1800000000, 1800086400, 0, 1800000000, '\x0a0453686f7042091207313030322e35304804', '', 0, DEFAULT);
INSERT INTO public.pages VALUES (3, 'mobile', 'a8af89b1b5490013e38cd0e534fb6d49', 67, '', 1800000000, 1800000000, 1800086400, 0, 1800000000, '\x0a0453686f7042091207313030322e35304804', '', 0, DEFAULT);
INSERT INTO public.pages VALUES (4, 'desktop', 'f73a8b6def448d6f2e5c64f6c469c920', 67, '', 1800000000, 1800000000, 1800086400, 0, 1800000000, '\x0a0453686f7042091207313030332e35304804', '', 0, DEFAULT);
INSERT INTO public.pages VALUES (4, 'mobile', 'f73a8b6def448d6f2e5c64f6c469c920', 67, '', 1800000000, 1800000000, 1800086400, 0, 1800000000, '\x0a0453686f7042091207313030332e35304804', '', 0, DEFAULT);
INSERT INTO public.probe_passes VALUES (1, 'operator', 'all', false, false, 1800000000, 1800000000, 1800000000, false, '\x0801120772756e6e696e671a086f70657261746f722203616c6c3a060880a4a7da06500458056004880104b80104');
INSERT INTO public.probe_passes VALUES (2, 'operator', 'all', false, false, 1800000000, 1800000000, 1800000000, false, '\x0802120772756e6e696e671a086f70657261746f722203616c6c3a060880a4a7da065004580560046801880103b80107c80101f201300a1868747470733a2f2f73686f702e6578616d706c652f702f3312076368616e6765641a0b7072696365206d6f766564');
INSERT INTO public.sitemap_files VALUES (1, 1, 'https://shop.example/sitemap.xml', '', '', '', 4, 1, true, false);
INSERT INTO public.sitemaps VALUES (1, 'https://shop.example/sitemap.xml', false, 1, 1800086400, 1800000000, '\x0a2068747470733a2f2f73686f702e6578616d706c652f736974656d61702e786d6c1801200138044004', NULL, 4, 0);
INSERT INTO public.tallies VALUES ('active default 86400 1 0', 3000000, 4, 4, 0);
INSERT INTO public.tallies VALUES ('active default 86400 1 0', 3000000, -1, -1, 0);
INSERT INTO public.tallies VALUES ('leased  0 0 0', 3000000, 1, 1, 0);
INSERT INTO public.tallies VALUES ('active default 86400 1 0', 3000000, -1, -1, 0);
INSERT INTO public.tallies VALUES ('leased  0 0 0', 3000000, 1, 1, 0);
INSERT INTO public.tallies VALUES ('active default 86400 1 0', 3000000, -1, -1, 0);
INSERT INTO public.tallies VALUES ('leased  0 0 0', 3000000, 1, 1, 0);
INSERT INTO public.tallies VALUES ('active default 86400 1 0', 3000000, -1, -1, 0);
INSERT INTO public.tallies VALUES ('leased  0 0 0', 3000000, 1, 1, 0);
INSERT INTO public.tallies VALUES ('leased  0 0 0', 3000000, -1, -1, 0);
INSERT INTO public.tallies VALUES ('active default 86400 1 0', 3000142, 1, 0, 0);
INSERT INTO public.tallies VALUES ('leased  0 0 0', 3000000, -1, -1, 0);
INSERT INTO public.tallies VALUES ('active default 86400 1 0', 3000141, 1, 0, 0);
INSERT INTO public.tallies VALUES ('leased  0 0 0', 3000000, -1, -1, 0);
INSERT INTO public.tallies VALUES ('active default 86400 1 0', 3000138, 1, 0, 0);
INSERT INTO public.tallies VALUES ('leased  0 0 0', 3000000, -1, -1, 0);
INSERT INTO public.tallies VALUES ('active default 86400 1 0', 3000138, 1, 0, 0);
INSERT INTO public.tallies VALUES ('active default 86400 0 0', 3000000, 1, 1, 0);
INSERT INTO public.tallies VALUES ('active default 86400 0 0', 3000000, -1, -1, 0);
INSERT INTO public.tallies VALUES ('leased  0 0 0', 3000000, 1, 1, 0);
INSERT INTO public.tallies VALUES ('leased  0 0 0', 3000000, -1, -1, 0);
INSERT INTO public.tallies VALUES ('suppressed default 86400 0 0', 3000974, 1, 0, 0);
INSERT INTO public.tallies VALUES ('active default 86400 1 0', 3000138, -1, 0, 0);
INSERT INTO public.tallies VALUES ('active default 86400 1 1', 3000000, 1, 1, 1);
INSERT INTO public.targets VALUES (1, 'https://shop.example/p/0', 'default', 'active default 86400 1 0', 'active', true, 86400, 1800085597.66884, 1800000000, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, false, NULL, NULL, false, 0, 0, 0, '', 'rendered', '', '', 1800000000, 1800086400, 1800000000, NULL);
INSERT INTO public.targets VALUES (2, 'https://shop.example/p/1', 'default', 'active default 86400 1 0', 'active', true, 86400, 1800084905.731903, 1800000000, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, false, NULL, NULL, false, 0, 0, 0, '', 'rendered', '', '', 1800000000, 1800086400, 1800000000, NULL);
INSERT INTO public.targets VALUES (3, 'https://shop.example/p/2', 'default', 'active default 86400 1 0', 'active', true, 86400, 1800083134.3064098, 1800000000, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, false, NULL, NULL, false, 0, 0, 0, '', 'rendered', '', '', 1800000000, 1800086400, 1800000000, NULL);
INSERT INTO public.targets VALUES (5, 'https://shop.example/gone', 'default', 'suppressed default 86400 0 0', 'suppressed', false, 86400, 1800584682.0990944, 1800000000, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, false, NULL, NULL, false, 0, 0, 0, 'origin', 'suppressed', 'gone: the origin says 404', '', NULL, NULL, NULL, NULL);
INSERT INTO public.targets VALUES (4, 'https://shop.example/p/3', 'default', 'active default 86400 1 1', 'active', true, 86400, 1800000000, 1800000000, NULL, NULL, NULL, NULL, 1, 1800000000, NULL, NULL, false, NULL, NULL, false, 0, 0, 0, '', 'rendered', '', '', 1800000000, NULL, NULL, 1800000000);
INSERT INTO public.watched_requests VALUES (1, 328013648362974256, 797681966);
INSERT INTO public.watched_requests VALUES (2, -3801089858370379238, 1485609400);
INSERT INTO public.watched_requests VALUES (3, 8187983065243134954, 3246770178);
INSERT INTO public.watched_requests VALUES (4, -5448428289442794274, 3062036628);
SELECT pg_catalog.setval('public.admin_calls_id_seq', 5, true);
SELECT pg_catalog.setval('public.clearings_id_seq', 1, false);
SELECT pg_catalog.setval('public.job_leases_fence_seq', 12, true);
SELECT pg_catalog.setval('public.one_offs_id_seq', 1, false);
SELECT pg_catalog.setval('public.probe_passes_id_seq', 2, true);
SELECT pg_catalog.setval('public.sitemap_files_id_seq', 1, true);
SELECT pg_catalog.setval('public.sitemaps_id_seq', 1, true);
SELECT pg_catalog.setval('public.targets_id_seq', 5, true);
ALTER TABLE ONLY public.admin_calls
    ADD CONSTRAINT admin_calls_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.announcements
    ADD CONSTRAINT announcements_pkey PRIMARY KEY (site, key);
ALTER TABLE ONLY public.announcers
    ADD CONSTRAINT announcers_pkey PRIMARY KEY (site);
ALTER TABLE ONLY public.baselines
    ADD CONSTRAINT baselines_pkey PRIMARY KEY (target_id);
ALTER TABLE ONLY public.bodies
    ADD CONSTRAINT bodies_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.bulk_purges
    ADD CONSTRAINT bulk_purges_pkey PRIMARY KEY (pattern);
ALTER TABLE ONLY public.bundles
    ADD CONSTRAINT bundles_pkey PRIMARY KEY (route);
ALTER TABLE ONLY public.canary_readings
    ADD CONSTRAINT canary_readings_pkey PRIMARY KEY (route, rule);
ALTER TABLE ONLY public.canary_samples
    ADD CONSTRAINT canary_samples_pkey PRIMARY KEY (target_id);
ALTER TABLE ONLY public.clearings
    ADD CONSTRAINT clearings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.histories
    ADD CONSTRAINT histories_pkey PRIMARY KEY (target_id);
ALTER TABLE ONLY public.holds
    ADD CONSTRAINT holds_pkey PRIMARY KEY (route);
ALTER TABLE ONLY public.invalidations
    ADD CONSTRAINT invalidations_pkey PRIMARY KEY (scope);
ALTER TABLE ONLY public.job_leases
    ADD CONSTRAINT job_leases_fence_key UNIQUE (fence);
ALTER TABLE ONLY public.job_leases
    ADD CONSTRAINT job_leases_pkey PRIMARY KEY (job);
ALTER TABLE ONLY public.listings
    ADD CONSTRAINT listings_pkey PRIMARY KEY (target_id, file_id);
ALTER TABLE ONLY public.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.notes
    ADD CONSTRAINT notes_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.one_offs
    ADD CONSTRAINT one_offs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.overrides
    ADD CONSTRAINT overrides_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.pages
    ADD CONSTRAINT pages_pkey PRIMARY KEY (target_id, device);
ALTER TABLE ONLY public.previous_pages
    ADD CONSTRAINT previous_pages_pkey PRIMARY KEY (target_id, device);
ALTER TABLE ONLY public.probe_passes
    ADD CONSTRAINT probe_passes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.retired
    ADD CONSTRAINT retired_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.series
    ADD CONSTRAINT series_pkey PRIMARY KEY (step, at, name, label);
ALTER TABLE ONLY public.sitemap_files
    ADD CONSTRAINT sitemap_files_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sitemap_files
    ADD CONSTRAINT sitemap_files_sitemap_id_url_key UNIQUE (sitemap_id, url);
ALTER TABLE ONLY public.sitemaps
    ADD CONSTRAINT sitemaps_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sitemaps
    ADD CONSTRAINT sitemaps_url_key UNIQUE (url);
ALTER TABLE ONLY public.targets
    ADD CONSTRAINT targets_key_key UNIQUE (key);
ALTER TABLE ONLY public.targets
    ADD CONSTRAINT targets_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.verdicts
    ADD CONSTRAINT verdicts_pkey PRIMARY KEY (target_id, device);
ALTER TABLE ONLY public.watched_requests
    ADD CONSTRAINT watched_requests_pkey PRIMARY KEY (target_id, request);
CREATE INDEX baselines_probed_at ON public.baselines USING btree (probed_at) WHERE (probed_at IS NOT NULL);
CREATE INDEX listings_file ON public.listings USING btree (file_id, walk);
CREATE INDEX page_changes_xid ON public.page_changes USING btree (xid);
CREATE INDEX pages_digest ON public.pages USING btree (digest);
CREATE INDEX pages_markdown_body ON public.pages USING btree (markdown_body) WHERE (markdown_body IS NOT NULL);
CREATE INDEX pages_markdown_digest ON public.pages USING btree (markdown_digest);
CREATE INDEX previous_pages_digest ON public.previous_pages USING btree (digest);
CREATE INDEX previous_pages_markdown_body ON public.previous_pages USING btree (markdown_body) WHERE (markdown_body IS NOT NULL);
CREATE INDEX previous_pages_markdown_digest ON public.previous_pages USING btree (markdown_digest);
CREATE INDEX retired_reason ON public.retired USING btree (reason);
CREATE INDEX targets_changed_at ON public.targets USING btree (changed_at) WHERE (changed_at IS NOT NULL);
CREATE INDEX targets_claim ON public.targets USING btree (lane, due_at, id);
CREATE INDEX targets_gate_at ON public.targets USING btree (gate_at) WHERE (gate_at IS NOT NULL);
CREATE INDEX targets_killers ON public.targets USING btree (lost_leases) WHERE (lost_leases > 2);
CREATE INDEX targets_served ON public.targets USING btree (fresh_until, verified_at, route) WHERE (fresh_until > (0)::double precision);
CREATE INDEX targets_unlisted_unrendered ON public.targets USING btree (last_visit_at, first_seen_at) WHERE ((rendered_at IS NULL) AND (NOT listed) AND (standing = 'active'::text));
CREATE INDEX targets_unserved_since ON public.targets USING btree (unserved_since) WHERE (unserved_since IS NOT NULL);
CREATE INDEX targets_wanted_until ON public.targets USING btree (wanted_until) WHERE (wanted_until IS NOT NULL);
CREATE INDEX watched_requests_request ON public.watched_requests USING btree (request, path);
CREATE TRIGGER changed AFTER DELETE OR UPDATE ON public.pages FOR EACH ROW EXECUTE FUNCTION public.note_page_change();
CREATE TRIGGER changed AFTER UPDATE OF generation, standing, listed, strikes, purged_at ON public.targets FOR EACH ROW EXECUTE FUNCTION public.note_target_change();
CREATE TRIGGER tally_added AFTER INSERT ON public.targets REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION public.tally_added();
CREATE TRIGGER tally_moved AFTER DELETE OR UPDATE OF lane, due_at, unserved_since, changed_at ON public.targets FOR EACH ROW EXECUTE FUNCTION public.tally_moved();
ALTER TABLE ONLY public.baselines
    ADD CONSTRAINT baselines_target_id_fkey FOREIGN KEY (target_id) REFERENCES public.targets(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.canary_samples
    ADD CONSTRAINT canary_samples_target_id_fkey FOREIGN KEY (target_id) REFERENCES public.targets(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.histories
    ADD CONSTRAINT histories_target_id_fkey FOREIGN KEY (target_id) REFERENCES public.targets(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.listings
    ADD CONSTRAINT listings_file_id_fkey FOREIGN KEY (file_id) REFERENCES public.sitemap_files(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.listings
    ADD CONSTRAINT listings_target_id_fkey FOREIGN KEY (target_id) REFERENCES public.targets(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.one_offs
    ADD CONSTRAINT one_offs_target_id_fkey FOREIGN KEY (target_id) REFERENCES public.targets(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.pages
    ADD CONSTRAINT pages_digest_key FOREIGN KEY (digest) REFERENCES public.bodies(digest);
ALTER TABLE ONLY public.pages
    ADD CONSTRAINT pages_markdown_body_key FOREIGN KEY (markdown_body) REFERENCES public.bodies(digest);
ALTER TABLE ONLY public.pages
    ADD CONSTRAINT pages_target_id_fkey FOREIGN KEY (target_id) REFERENCES public.targets(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.previous_pages
    ADD CONSTRAINT previous_pages_digest_key FOREIGN KEY (digest) REFERENCES public.bodies(digest);
ALTER TABLE ONLY public.previous_pages
    ADD CONSTRAINT previous_pages_markdown_body_key FOREIGN KEY (markdown_body) REFERENCES public.bodies(digest);
ALTER TABLE ONLY public.previous_pages
    ADD CONSTRAINT previous_pages_target_id_fkey FOREIGN KEY (target_id) REFERENCES public.targets(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.sitemap_files
    ADD CONSTRAINT sitemap_files_sitemap_id_fkey FOREIGN KEY (sitemap_id) REFERENCES public.sitemaps(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.verdicts
    ADD CONSTRAINT verdicts_target_id_fkey FOREIGN KEY (target_id) REFERENCES public.targets(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.watched_requests
    ADD CONSTRAINT watched_requests_target_id_fkey FOREIGN KEY (target_id) REFERENCES public.targets(id) ON DELETE CASCADE;
