-- What was stored earlier starts on the safe side: ports and templates are private, and links open no port.
ALTER TABLE ports ADD COLUMN org BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE templates ADD COLUMN org BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE links ADD COLUMN ports TEXT NOT NULL DEFAULT '';

-- Rises with each change to what a running sandbox must be told: rules, secrets, recording, private entry.
ALTER TABLE sandboxes ADD COLUMN config_generation BIGINT NOT NULL DEFAULT 0;
-- A JSON object, or null for no variables. upgrade.rs fills it from env_json.
ALTER TABLE sandboxes ADD COLUMN sealed_env TEXT;

-- The attached entries that a sandbox's owner may still use. Once the owner has left the org, only
-- admins control the sandbox, and they may use all that is left.
CREATE VIEW held_secrets AS
SELECT ss.sandbox_id, ss.entry_id
FROM sandbox_secrets ss
JOIN sandboxes s ON s.id = ss.sandbox_id
JOIN vault_entries e ON e.id = ss.entry_id
LEFT JOIN members m ON m.org_id = s.org_id AND m.user_id = s.owner_id
WHERE m.role IS NULL
   OR m.role IN ('admin', 'owner')
   OR (m.role = 'member' AND (e.access <> 'restricted'
       OR EXISTS (SELECT 1 FROM vault_users vu WHERE vu.entry_id = e.id AND vu.user_id = s.owner_id)));

-- Credentials that a sandbox was given, which its disk and its copies may hold long after they are replaced.
CREATE TABLE masked_values (
    serial       INTEGER PRIMARY KEY,
    -- A sandbox or a template.
    disk_id      TEXT NOT NULL,
    -- Of the value, keyed with the signing key.
    digest       TEXT NOT NULL,
    name         TEXT NOT NULL,
    sealed_value TEXT NOT NULL,
    UNIQUE (disk_id, digest)
);

-- The row goes when its holder or an admin ends the entry, or with the sandbox.
CREATE TABLE private_entries (
    sandbox_id  TEXT PRIMARY KEY REFERENCES sandboxes (id),
    -- A user or, for the holder of a link, a viewer.
    holder_id   TEXT NOT NULL,
    holder_name TEXT NOT NULL,
    -- The request that handing back answers.
    help_id     TEXT REFERENCES help_requests (id),
    started_at  BIGINT NOT NULL
);

ALTER TABLE help_requests ADD COLUMN grant_id TEXT;
-- Set from the answer until the asker has read it.
ALTER TABLE help_requests ADD COLUMN unread_since BIGINT;

DELETE FROM invitations WHERE NOT EXISTS (
    SELECT 1 FROM members m WHERE m.org_id = invitations.org_id AND m.user_id = invitations.user_id
    AND (m.role = 'owner' OR (m.role = 'admin' AND invitations.role IN ('viewer', 'member')))
);

DROP TRIGGER events_never_change;
ALTER TABLE events ADD COLUMN cwd TEXT;
ALTER TABLE events ADD COLUMN stdin_bytes BIGINT;
ALTER TABLE events ADD COLUMN redacted BOOLEAN NOT NULL DEFAULT FALSE;
-- A command's end takes its detail and folder from its start.
ALTER TABLE events ADD COLUMN start_id BIGINT REFERENCES events (id);
UPDATE events SET start_id = (
    SELECT started.id FROM events started
    WHERE started.sandbox_id = events.sandbox_id AND started.kind = 'command' AND started.id < events.id
      AND started.operation IN ('command.run', 'command.start') AND started.detail = events.detail
    ORDER BY started.id DESC LIMIT 1
) WHERE operation = 'command.exit';
UPDATE events SET detail = '' WHERE start_id IS NOT NULL;
CREATE INDEX events_by_start ON events (start_id) WHERE start_id IS NOT NULL;

-- The part of an event that only those who control its sandbox may read, as JSON.
CREATE TABLE restricted_texts (
    event_id    INTEGER PRIMARY KEY REFERENCES events (id),
    sealed_text TEXT NOT NULL
);
