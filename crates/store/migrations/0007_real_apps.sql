ALTER TABLE ports ADD COLUMN host_header TEXT NOT NULL DEFAULT 'auto';
-- A JSON array: the limits and refusals that a background command met.
ALTER TABLE commands ADD COLUMN notices TEXT NOT NULL DEFAULT '[]';
