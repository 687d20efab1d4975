-- The coding agent inside a sandbox.
CREATE TABLE agents (
    sandbox_id       TEXT PRIMARY KEY REFERENCES sandboxes (id),
    org_id           TEXT NOT NULL,
    -- Differs for each start.
    run              BIGINT NOT NULL,
    -- An `AgentSpec`, as JSON.
    spec             TEXT NOT NULL,
    task             TEXT NOT NULL,
    started_by       TEXT NOT NULL,
    started_at       BIGINT NOT NULL,
    -- The forks to make once its code is in place.
    forks_due        BIGINT NOT NULL,
    prepared         BOOLEAN NOT NULL,
    base_checkpoint  TEXT,
    state            TEXT NOT NULL,
    needs            TEXT,
    detail           TEXT NOT NULL,
    -- An `AgentQuestion`, as JSON.
    question         TEXT,
    state_changed_at BIGINT NOT NULL,
    input_tokens     BIGINT NOT NULL DEFAULT 0,
    output_tokens    BIGINT NOT NULL DEFAULT 0,
    skipped_events   BIGINT NOT NULL DEFAULT 0,
    -- The guest's last batch of reports, which it may send again.
    last_batch       BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX agents_by_org ON agents (org_id, state);

-- What an agent has yet to take up.
CREATE TABLE agent_inputs (
    number      INTEGER PRIMARY KEY AUTOINCREMENT,
    sandbox_id  TEXT NOT NULL REFERENCES sandboxes (id),
    kind        TEXT NOT NULL,
    sealed_text TEXT NOT NULL,
    question_id BIGINT
);
CREATE INDEX agent_inputs_by_sandbox ON agent_inputs (sandbox_id);

-- An agent's commands whose end is not on the timeline yet.
CREATE TABLE agent_commands (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id),
    tool_id    TEXT NOT NULL,
    start_id   BIGINT NOT NULL,
    PRIMARY KEY (sandbox_id, tool_id)
);

-- Whose rights and rules hold for calls from inside: whoever started its agent, or else made it. Null for its owner.
ALTER TABLE sandboxes ADD COLUMN inside_user_id TEXT;
ALTER TABLE sandboxes ADD COLUMN inside_key_id TEXT;

ALTER TABLE events ADD COLUMN reported BOOLEAN NOT NULL DEFAULT FALSE;
CREATE TRIGGER events_stay_reported BEFORE UPDATE OF reported ON events
BEGIN SELECT RAISE(ABORT, 'the timeline is append-only'); END;

-- A call from inside may have no key.
CREATE TABLE new_approvals (
    id               TEXT PRIMARY KEY,
    org_id           TEXT NOT NULL REFERENCES orgs (id),
    -- The id of the key that made the call, or of the sandbox that it came from.
    grant_id         TEXT NOT NULL,
    maker_id         TEXT NOT NULL,
    key_id           TEXT REFERENCES api_keys (id),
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
    -- The body, which may hold a secret. Null once it is answered, as are the last two.
    sealed_arguments TEXT,
    answered_by      TEXT,
    answered_at      BIGINT,
    created_at       BIGINT NOT NULL,
    expires_at       BIGINT NOT NULL,
    sealed_command   TEXT,
    sealed_rehearsal TEXT
);
INSERT INTO new_approvals
SELECT a.id, a.org_id, a.key_id, k.user_id, a.key_id, a.sandbox_id, a.needs_sandbox, a.fingerprint, a.status,
    a.operation, a.summary, a.event_detail, a.asked_by, a.rule, a.request, a.sealed_arguments, a.answered_by,
    a.answered_at, a.created_at, a.expires_at, a.sealed_command, a.sealed_rehearsal
FROM approvals a JOIN api_keys k ON k.id = a.key_id;
DROP TABLE approvals;
ALTER TABLE new_approvals RENAME TO approvals;
CREATE INDEX approvals_waiting ON approvals (org_id, created_at) WHERE status = 'waiting';
