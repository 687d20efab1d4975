ALTER TABLE sandboxes ADD COLUMN cpus BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN memory_bytes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN disk_bytes BIGINT NOT NULL DEFAULT 0;
UPDATE sandboxes SET
    cpus = CASE size WHEN 'small' THEN 2 WHEN 'default' THEN 4 WHEN 'large' THEN 8 ELSE 16 END,
    memory_bytes = CASE size WHEN 'small' THEN 4 WHEN 'default' THEN 8 WHEN 'large' THEN 16 ELSE 32 END << 30,
    disk_bytes = CASE size WHEN 'small' THEN 20 WHEN 'default' THEN 50 WHEN 'large' THEN 100 ELSE 200 END << 30;
DROP INDEX sandboxes_by_size;
ALTER TABLE sandboxes DROP COLUMN size;

-- A `Booted`, as JSON: the resources and volumes that its machine has, while they differ from the row's.
ALTER TABLE sandboxes ADD COLUMN booted TEXT;
ALTER TABLE sandboxes ADD COLUMN idle_pause_seconds BIGINT;
-- What it held of the host's memory when it was last paused.
ALTER TABLE sandboxes ADD COLUMN held_memory_bytes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN wake_block TEXT;
CREATE INDEX sandboxes_in_quota
ON sandboxes (org_id, desired_state, status, memory_bytes, disk_bytes, held_memory_bytes, booted)
WHERE desired_state <> 'deleted';
CREATE INDEX sandboxes_to_restart ON sandboxes (id) WHERE booted IS NOT NULL;

-- A volume that was detached stays in use until its sandbox stops.
CREATE VIEW volume_users AS
SELECT sandbox_id, volume_id FROM attachments
UNION
SELECT s.id, mount.value ->> 'id' FROM sandboxes s, json_each(s.booted, '$.mounts') mount WHERE s.booted IS NOT NULL;

-- A template keeps the size that its source had.
ALTER TABLE templates ADD COLUMN cpus BIGINT NOT NULL DEFAULT 0;
ALTER TABLE templates ADD COLUMN memory_bytes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE templates ADD COLUMN disk_bytes BIGINT NOT NULL DEFAULT 0;
UPDATE templates SET (cpus, memory_bytes, disk_bytes) =
    (SELECT s.cpus, s.memory_bytes, s.disk_bytes FROM sandboxes s WHERE s.id = source_id);

-- JSON objects. These two lists are short, and are read whole.
ALTER TABLE templates ADD COLUMN labels TEXT NOT NULL DEFAULT '{}';
ALTER TABLE volumes ADD COLUMN labels TEXT NOT NULL DEFAULT '{}';

-- A deleted sandbox keeps its labels, for the timeline and usage.
CREATE TABLE sandbox_labels (
    serial  BIGINT NOT NULL REFERENCES sandboxes (serial),
    key     TEXT NOT NULL,
    value   TEXT NOT NULL,
    -- Both repeat the sandbox's row, so that an index finds a page without reading past others.
    org_id  TEXT NOT NULL,
    deleted BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (serial, key)
) WITHOUT ROWID;
CREATE INDEX labels_of_all ON sandbox_labels (org_id, key, value, serial);
CREATE INDEX labels_of_undeleted ON sandbox_labels (org_id, key, value, serial) WHERE NOT deleted;

ALTER TABLE ports ADD COLUMN wake BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE runs ADD COLUMN paused BOOLEAN NOT NULL DEFAULT FALSE;

CREATE TABLE services (
    -- A sandbox or a template.
    disk_id        TEXT NOT NULL,
    name           TEXT NOT NULL,
    -- A `Program`, as JSON.
    sealed_program TEXT NOT NULL,
    -- Changes with each restart that is asked for.
    revision       BIGINT NOT NULL,
    PRIMARY KEY (disk_id, name)
);
