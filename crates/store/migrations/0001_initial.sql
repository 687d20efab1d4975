-- Times are milliseconds since the Unix epoch. Secrets are stored as hashes, or not at all.

-- Deleted orgs and users keep their rows, since the timeline and usage refer to them.
CREATE TABLE orgs (
    id                    TEXT PRIMARY KEY,
    name                  TEXT NOT NULL,
    quota_running         BIGINT,
    quota_memory_bytes    BIGINT,
    quota_disk_bytes      BIGINT,
    monthly_budget_micros BIGINT,
    egress_default        TEXT,
    egress_ceiling        TEXT,
    tool_rules            TEXT NOT NULL DEFAULT '',
    approval_seconds      BIGINT NOT NULL DEFAULT 600,
    records               BOOLEAN NOT NULL DEFAULT TRUE,
    recording_days        BIGINT NOT NULL DEFAULT 14,
    recording_bytes       BIGINT NOT NULL DEFAULT 2147483648,
    webhook_url           TEXT,
    -- Sealed.
    webhook_secret        TEXT,
    created_at            BIGINT NOT NULL,
    deleted_at            BIGINT
);

CREATE TABLE users (
    id                 TEXT PRIMARY KEY,
    -- Null once the account is deleted.
    email              TEXT UNIQUE,
    name               TEXT NOT NULL,
    -- Null for someone who only uses single sign-on.
    password_hash      TEXT,
    -- Sealed. It counts once totp_step is set, to the time step of the latest code that was used.
    totp_secret        TEXT,
    totp_step          BIGINT,
    sso_issuer         TEXT,
    sso_subject        TEXT,
    reset_hash         TEXT UNIQUE,
    reset_expires_at   BIGINT,
    operator           BOOLEAN NOT NULL,
    created_at         BIGINT NOT NULL,
    UNIQUE (sso_issuer, sso_subject)
);

CREATE TABLE recovery_codes (
    user_id   TEXT NOT NULL REFERENCES users (id),
    code_hash TEXT NOT NULL,
    PRIMARY KEY (user_id, code_hash)
);

CREATE TABLE members (
    org_id    TEXT NOT NULL REFERENCES orgs (id),
    user_id   TEXT NOT NULL REFERENCES users (id),
    role      TEXT NOT NULL,
    joined_at BIGINT NOT NULL,
    PRIMARY KEY (org_id, user_id)
);

-- As with a link, the token is the id signed with the server's key. The row goes when it is used.
CREATE TABLE invitations (
    id         TEXT PRIMARY KEY,
    org_id     TEXT NOT NULL REFERENCES orgs (id),
    user_id    TEXT NOT NULL REFERENCES users (id),
    role       TEXT NOT NULL,
    note       TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE logins (
    id           TEXT PRIMARY KEY,
    org_id       TEXT NOT NULL REFERENCES orgs (id),
    user_id      TEXT NOT NULL REFERENCES users (id),
    secret_hash  TEXT NOT NULL UNIQUE,
    address      TEXT NOT NULL,
    user_agent   TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    last_used_at BIGINT NOT NULL,
    expires_at   BIGINT NOT NULL
);

CREATE TABLE api_keys (
    id           TEXT PRIMARY KEY,
    org_id       TEXT NOT NULL REFERENCES orgs (id),
    user_id      TEXT NOT NULL REFERENCES users (id),
    name         TEXT NOT NULL,
    secret_hash  TEXT NOT NULL UNIQUE,
    -- Null means all.
    scopes       TEXT,
    read_only    BOOLEAN NOT NULL,
    tool_rules   TEXT NOT NULL DEFAULT '',
    created_at   BIGINT NOT NULL,
    last_used_at BIGINT,
    expires_at   BIGINT,
    revoked_at   BIGINT
);

CREATE TABLE vault_entries (
    id           TEXT PRIMARY KEY,
    org_id       TEXT NOT NULL REFERENCES orgs (id),
    -- Null for an entry of the org's.
    owner_id     TEXT REFERENCES users (id),
    name         TEXT NOT NULL,
    kind         TEXT NOT NULL,
    path         TEXT,
    hosts        TEXT NOT NULL,
    access       TEXT NOT NULL,
    sealed_value TEXT NOT NULL,
    changed_by   TEXT NOT NULL REFERENCES users (id),
    changed_at   BIGINT NOT NULL
);
CREATE UNIQUE INDEX vault_entries_by_name ON vault_entries (org_id, name, COALESCE(owner_id, ''));

CREATE TABLE vault_users (
    entry_id TEXT NOT NULL REFERENCES vault_entries (id) ON DELETE CASCADE,
    user_id  TEXT NOT NULL REFERENCES users (id),
    PRIMARY KEY (entry_id, user_id)
);

CREATE TABLE sandboxes (
    -- Orders sandboxes that were made in the same millisecond.
    serial            INTEGER PRIMARY KEY,
    id                TEXT NOT NULL UNIQUE,
    org_id            TEXT NOT NULL REFERENCES orgs (id),
    owner_id          TEXT NOT NULL REFERENCES users (id),
    name              TEXT NOT NULL,
    size              TEXT NOT NULL,
    isolation         TEXT NOT NULL,
    env_json          TEXT NOT NULL,
    image             TEXT NOT NULL,
    egress            TEXT NOT NULL,
    -- All three, or none: what the disk is copied from.
    origin_kind       TEXT,
    origin_id         TEXT,
    origin_name       TEXT,
    -- Chosen before the disk is made, so that a repeated step makes the same disk.
    image_digest      TEXT,
    -- Once true, a missing disk is an error and never replaced by an empty one.
    disk_made         BOOLEAN NOT NULL,
    status            TEXT NOT NULL,
    desired_state     TEXT NOT NULL,
    last_error        TEXT,
    stop_reason       TEXT,
    idle_stop_seconds BIGINT,
    max_life_seconds  BIGINT,
    -- Its idle stop and maximum life delete it.
    ephemeral         BOOLEAN NOT NULL,
    no_root           BOOLEAN NOT NULL,
    -- When it came up after it was created or resumed. A reboot from inside does not move it.
    life_started_at   BIGINT,
    created_at        BIGINT NOT NULL,
    status_changed_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX sandboxes_by_name ON sandboxes (org_id, name) WHERE status <> 'deleted';
CREATE INDEX sandboxes_being_copied ON sandboxes (origin_id) WHERE status = 'creating';
CREATE INDEX sandboxes_by_age ON sandboxes (org_id, serial);
CREATE INDEX sandboxes_by_status ON sandboxes (org_id, status, serial);
CREATE INDEX sandboxes_by_size ON sandboxes (org_id, size, desired_state);

-- The warm pool. A spare's id becomes that of the sandbox that claims it.
CREATE TABLE spares (
    id           TEXT PRIMARY KEY,
    size         TEXT NOT NULL,
    image_digest TEXT NOT NULL,
    -- One that is not ready is being booted or removed.
    ready        BOOLEAN NOT NULL
);

-- A template or volume that is not ready is being made or removed; a restart removes it.
CREATE TABLE templates (
    id         TEXT PRIMARY KEY,
    org_id     TEXT NOT NULL REFERENCES orgs (id),
    owner_id   TEXT NOT NULL REFERENCES users (id),
    name       TEXT NOT NULL,
    source_id  TEXT NOT NULL REFERENCES sandboxes (id),
    ready      BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (org_id, name)
);

CREATE TABLE volumes (
    id         TEXT PRIMARY KEY,
    org_id     TEXT NOT NULL REFERENCES orgs (id),
    owner_id   TEXT NOT NULL REFERENCES users (id),
    name       TEXT NOT NULL,
    size_bytes BIGINT NOT NULL,
    ready      BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (org_id, name)
);

-- Until the sandbox is deleted.
CREATE TABLE attachments (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id),
    volume_id  TEXT NOT NULL REFERENCES volumes (id),
    path       TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, path)
);
CREATE INDEX attachments_by_volume ON attachments (volume_id);

CREATE TABLE sandbox_secrets (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id),
    entry_id   TEXT NOT NULL REFERENCES vault_entries (id) ON DELETE CASCADE,
    PRIMARY KEY (sandbox_id, entry_id)
);
CREATE INDEX sandbox_secrets_by_entry ON sandbox_secrets (entry_id);

-- Metered time. While a run is open, last_at is when its sandbox was last seen running.
CREATE TABLE runs (
    sandbox_id      TEXT NOT NULL REFERENCES sandboxes (id),
    org_id          TEXT NOT NULL REFERENCES orgs (id),
    micros_per_hour BIGINT NOT NULL,
    started_at      BIGINT NOT NULL,
    last_at         BIGINT NOT NULL,
    open            BOOLEAN NOT NULL
);
CREATE UNIQUE INDEX runs_open ON runs (sandbox_id) WHERE open;
CREATE INDEX runs_by_org ON runs (org_id, last_at);

-- What the operator chooses in the console, for the whole server.
CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE idempotency_keys (
    org_id       TEXT NOT NULL REFERENCES orgs (id),
    user_id      TEXT NOT NULL REFERENCES users (id),
    key          TEXT NOT NULL,
    request_hash TEXT NOT NULL,
    created_id   TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    PRIMARY KEY (org_id, user_id, key)
);
CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created_at);

CREATE TABLE samples (
    sandbox_id     TEXT NOT NULL REFERENCES sandboxes (id),
    at             BIGINT NOT NULL,
    cpu_millicores BIGINT NOT NULL,
    memory_bytes   BIGINT NOT NULL,
    disk_bytes     BIGINT NOT NULL,
    PRIMARY KEY (sandbox_id, at)
);

-- A link's token is its id signed with the server's key, which lies outside the database.
CREATE TABLE links (
    id            TEXT PRIMARY KEY,
    org_id        TEXT NOT NULL REFERENCES orgs (id),
    sandbox_id    TEXT NOT NULL REFERENCES sandboxes (id),
    user_id       TEXT NOT NULL REFERENCES users (id),
    key_id        TEXT REFERENCES api_keys (id),
    scopes        TEXT NOT NULL,
    control       BOOLEAN NOT NULL,
    audience      TEXT NOT NULL,
    password_hash TEXT,
    created_at    BIGINT NOT NULL,
    expires_at    BIGINT NOT NULL,
    revoked_at    BIGINT
);
CREATE INDEX links_by_sandbox ON links (sandbox_id, expires_at);

-- `viewer` is the id of a browser or, on a link for the org, of a member.
CREATE TABLE removed_viewers (
    link_id TEXT NOT NULL REFERENCES links (id),
    viewer  TEXT NOT NULL,
    PRIMARY KEY (link_id, viewer)
);

CREATE TABLE ports (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id),
    port       INTEGER NOT NULL,
    public     BOOLEAN NOT NULL,
    PRIMARY KEY (sandbox_id, port)
);

CREATE TABLE help_requests (
    id         TEXT PRIMARY KEY,
    org_id     TEXT NOT NULL REFERENCES orgs (id),
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id),
    asked_by   TEXT NOT NULL,
    reason     TEXT NOT NULL,
    status     TEXT NOT NULL,
    helper     TEXT,
    note       TEXT,
    created_at BIGINT NOT NULL
);
CREATE INDEX help_requests_by_sandbox ON help_requests (sandbox_id, created_at);
CREATE UNIQUE INDEX help_requests_open ON help_requests (org_id, sandbox_id) WHERE status = 'waiting';

CREATE TABLE events (
    id         INTEGER PRIMARY KEY,
    org_id     TEXT NOT NULL REFERENCES orgs (id),
    sandbox_id TEXT REFERENCES sandboxes (id),
    at         BIGINT NOT NULL,
    kind       TEXT NOT NULL,
    operation  TEXT NOT NULL,
    -- Null for what pols did by itself.
    user_id    TEXT,
    grant_id   TEXT,
    -- The actor in words, as they were named at the time.
    actor      TEXT NOT NULL,
    detail     TEXT NOT NULL,
    exit_code  INTEGER,
    output     TEXT,
    x          INTEGER,
    y          INTEGER
);
CREATE INDEX events_by_org ON events (org_id, id);
CREATE INDEX events_by_org_and_kind ON events (org_id, kind, id);
CREATE INDEX events_by_sandbox ON events (sandbox_id, id);
CREATE INDEX events_by_sandbox_and_kind ON events (sandbox_id, kind, id);
CREATE INDEX events_by_time ON events (at);
CREATE TRIGGER events_never_change BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'the timeline is append-only'); END;
CREATE TRIGGER events_never_go BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'the timeline is append-only'); END;
