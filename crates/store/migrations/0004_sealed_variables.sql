-- upgrade.rs has sealed the variables and masked the timeline by now.
ALTER TABLE sandboxes DROP COLUMN env_json;

CREATE TRIGGER events_never_change
BEFORE UPDATE OF id, org_id, sandbox_id, at, kind, operation, user_id, grant_id, actor, exit_code, x, y, stdin_bytes, start_id
ON events BEGIN SELECT RAISE(ABORT, 'the timeline is append-only'); END;

CREATE TRIGGER events_are_only_redacted BEFORE UPDATE ON events
WHEN NOT (NEW.redacted AND NEW.detail = '' AND NEW.output IS NULL AND NEW.cwd IS NULL)
BEGIN SELECT RAISE(ABORT, 'the timeline is append-only'); END;
