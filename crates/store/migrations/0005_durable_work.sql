-- Work that must be done whatever happens to the request, or the server, that asked for it.
CREATE TABLE jobs (
    id         INTEGER PRIMARY KEY,
    org_id     TEXT NOT NULL REFERENCES orgs (id),
    -- The id of what it makes, removes or delivers.
    subject    TEXT NOT NULL,
    -- A `Job`, as JSON.
    work       TEXT NOT NULL,
    attempts   BIGINT NOT NULL DEFAULT 0,
    -- Null once it has failed for good. The row then stays for a day, for whoever waits for it.
    run_at     BIGINT,
    -- Why the last attempt failed, as a problem document.
    problem    TEXT,
    created_at BIGINT NOT NULL
);
CREATE INDEX jobs_by_subject ON jobs (subject);
CREATE INDEX jobs_by_time ON jobs (run_at);

-- Until now, a restart removed what was not ready.
INSERT INTO jobs (org_id, subject, work, run_at, created_at)
SELECT org_id, id, json_object('type', 'delete_template', 'id', id), 0, created_at FROM templates WHERE NOT ready
UNION ALL
SELECT org_id, id, json_object('type', 'delete_volume', 'id', id), 0, created_at FROM volumes WHERE NOT ready;

-- Calls that a rule has parked for a person.
CREATE TABLE approvals (
    id               TEXT PRIMARY KEY,
    org_id           TEXT NOT NULL REFERENCES orgs (id),
    key_id           TEXT NOT NULL REFERENCES api_keys (id),
    sandbox_id       TEXT REFERENCES sandboxes (id),
    -- False for a call about a sandbox that was deleted already, such as a read of its timeline.
    needs_sandbox    BOOLEAN NOT NULL,
    -- Of the whole call, keyed with the signing key. Null once the caller has had the answer.
    fingerprint      TEXT UNIQUE,
    status           TEXT NOT NULL,
    operation        TEXT NOT NULL,
    summary          TEXT NOT NULL,
    event_detail     TEXT NOT NULL,
    asked_by         TEXT NOT NULL,
    rule             TEXT NOT NULL,
    request          TEXT NOT NULL,
    -- The body, which may hold a secret. Null once it is answered.
    sealed_arguments TEXT,
    answered_by      TEXT,
    answered_at      BIGINT,
    created_at       BIGINT NOT NULL,
    expires_at       BIGINT NOT NULL
);
CREATE INDEX approvals_waiting ON approvals (org_id, created_at) WHERE status = 'waiting';

-- Who has taken control of a running sandbox, and the last note to its agent.
CREATE TABLE leases (
    sandbox_id TEXT PRIMARY KEY REFERENCES sandboxes (id),
    -- A `StoredLease`, as JSON.
    lease      TEXT NOT NULL
);

DROP INDEX sandboxes_being_copied;
CREATE INDEX sandboxes_being_copied ON sandboxes (origin_id) WHERE NOT disk_made;

-- Commands whose end is not on the timeline yet, and the latest background commands that have ended.
CREATE TABLE commands (
    id             TEXT PRIMARY KEY,
    sandbox_id     TEXT NOT NULL REFERENCES sandboxes (id),
    start_id       BIGINT NOT NULL REFERENCES events (id),
    on_terminal    BOOLEAN NOT NULL,
    background     BOOLEAN NOT NULL,
    -- The rest is for background commands. Their words and the ends of their streams are sealed.
    sealed_command TEXT,
    ended_at       BIGINT,
    exit_code      INTEGER,
    timed_out      BOOLEAN NOT NULL DEFAULT FALSE,
    stdout_bytes   BIGINT NOT NULL DEFAULT 0,
    stderr_bytes   BIGINT NOT NULL DEFAULT 0,
    sealed_stdout  TEXT,
    sealed_stderr  TEXT
);
CREATE INDEX commands_by_sandbox ON commands (sandbox_id);
CREATE INDEX commands_by_start ON commands (start_id);

-- An event can only be deleted by naming it here first, as the timeline's retention does.
CREATE TABLE expiring_events (id INTEGER PRIMARY KEY);
DROP TRIGGER events_never_go;
CREATE TRIGGER events_only_expire BEFORE DELETE ON events WHEN OLD.id NOT IN (SELECT id FROM expiring_events)
BEGIN SELECT RAISE(ABORT, 'the timeline is append-only'); END;
