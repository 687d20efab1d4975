-- What runs a sandbox, which its isolation follows from. A template has its source's.
ALTER TABLE sandboxes RENAME COLUMN isolation TO runtime;
ALTER TABLE volumes ADD COLUMN runtime TEXT NOT NULL DEFAULT 'container';
ALTER TABLE spares ADD COLUMN runtime TEXT NOT NULL DEFAULT 'container';
