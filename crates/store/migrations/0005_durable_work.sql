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
