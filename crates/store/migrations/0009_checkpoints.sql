CREATE TABLE checkpoints (
    serial          INTEGER PRIMARY KEY AUTOINCREMENT,
    id              TEXT NOT NULL UNIQUE,
    sandbox_id      TEXT NOT NULL REFERENCES sandboxes (id),
    org_id          TEXT NOT NULL,
    name            TEXT,
    kind            TEXT NOT NULL,
    created_at      BIGINT NOT NULL,
    created_by      TEXT,
    -- It is the first to hold the steps whose events lie after `after_event`, up to `last_event`.
    after_event     BIGINT NOT NULL,
    last_event      BIGINT NOT NULL,
    steps           BIGINT NOT NULL,
    -- The steps from there up to this event wrote nothing.
    unchanged_until BIGINT NOT NULL,
    -- For the one before a restore of the whole disk: the checkpoint that the disk went on from.
    restored_to     TEXT,
    -- The driver's mark of the disk, which differs once anything has been written.
    disk_version    TEXT,
    -- What it has that the next checkpoint lacks, and which that was. The newest is measured against the disk.
    held_bytes      BIGINT NOT NULL DEFAULT 0,
    measured_with   TEXT
);
CREATE INDEX checkpoints_in_order ON checkpoints (sandbox_id, serial);
CREATE INDEX checkpoints_by_event ON checkpoints (sandbox_id, unchanged_until);
CREATE INDEX checkpoints_in_quota ON checkpoints (org_id, sandbox_id, kind, held_bytes) WHERE held_bytes > 0;
CREATE UNIQUE INDEX checkpoints_by_name ON checkpoints (sandbox_id, name) WHERE name IS NOT NULL;

ALTER TABLE sandboxes ADD COLUMN automatic_checkpoints BOOLEAN NOT NULL DEFAULT TRUE;
-- Why the last automatic checkpoint was not taken.
ALTER TABLE sandboxes ADD COLUMN checkpoint_error TEXT;
-- For a fork: the checkpoint of its source that its disk is copied from.
ALTER TABLE sandboxes ADD COLUMN origin_checkpoint TEXT;
-- While a restore is under way: its checkpoint, and the id of the one that it takes first.
ALTER TABLE sandboxes ADD COLUMN restore_to TEXT;
ALTER TABLE sandboxes ADD COLUMN restore_undo TEXT;
CREATE INDEX sandboxes_awaiting_checkpoints ON sandboxes (origin_checkpoint) WHERE origin_checkpoint IS NOT NULL AND NOT disk_made;

-- An `ExecRequest` and a `StoredRehearsal`, as JSON. Both are erased with the call's arguments.
ALTER TABLE approvals ADD COLUMN sealed_command TEXT;
ALTER TABLE approvals ADD COLUMN sealed_rehearsal TEXT;
