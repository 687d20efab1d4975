//! Commands from their start until their end is on the timeline, which the row makes happen exactly once.
//! A background command's row stays after that, with the end of its output.

use pols_api::{Command, CommandId, EventType, Notice, SandboxId, Timestamp, UserId, limits};
use sqlx::{FromRow, types::Json};

use crate::{
    Db, Result, Store, Transaction, events,
    events::{Author, NewEvent},
    sql::signed,
};

const SELECT_BACKGROUND: &str = "
    SELECT c.id, c.sealed_command, e.at AS started_at, c.ended_at, c.exit_code, c.timed_out, c.notices
    FROM commands c JOIN events e ON e.id = c.start_id WHERE c.sandbox_id = $1 AND c.background";

pub struct NewCommand<'a> {
    pub id: &'a CommandId,
    pub sandbox: &'a SandboxId,
    pub start_id: u64,
    pub on_terminal: bool,
    /// The words of a background command.
    pub background: Option<&'a [String]>,
}

#[derive(FromRow)]
pub struct OpenCommand {
    pub id: CommandId,
    pub start_id: u64,
    pub on_terminal: bool,
    pub background: bool,
    /// `None` if its start was redacted.
    pub line: Option<String>,
}

/// The end of a stream.
#[derive(Clone, Default)]
pub struct Tail {
    /// The length of the whole stream.
    pub end_offset: u64,
    pub data: Vec<u8>,
}

pub struct CommandEnd {
    pub id: CommandId,
    /// It gets its author from the command's start.
    pub event: NewEvent,
    pub timed_out: bool,
    pub notices: Vec<Notice>,
    /// Stdout and stderr, which are kept for a background command.
    pub tails: [Tail; 2],
}

#[derive(FromRow)]
struct BackgroundRow {
    id: CommandId,
    sealed_command: Option<String>,
    started_at: Timestamp,
    ended_at: Option<Timestamp>,
    exit_code: Option<i32>,
    timed_out: bool,
    notices: Json<Vec<Notice>>,
}

#[derive(FromRow)]
struct Start {
    start_id: u64,
    background: bool,
    user_id: UserId,
    grant_id: String,
    actor: String,
    redacted: bool,
}

impl BackgroundRow {
    fn into_command(self, store: &Store) -> Command {
        let words = serde_json::from_slice(&unsealed(store, &self.id, self.sealed_command));
        Command {
            command: words.unwrap_or_default(),
            id: self.id,
            started_at: self.started_at,
            ended_at: self.ended_at,
            exit_code: self.exit_code,
            timed_out: self.timed_out,
            notices: self.notices.0,
        }
    }
}

/// Says whether its id was free.
pub async fn insert(tx: &mut Transaction, command: NewCommand<'_>) -> Result<bool> {
    let NewCommand { id, sandbox, start_id, on_terminal, background } = command;
    let sealed = background
        .map(|words| tx.store.keyring().seal(id.as_str(), &serde_json::to_vec(words)?))
        .transpose()?;
    let insert = "INSERT INTO commands (id, sandbox_id, start_id, on_terminal, background, sealed_command)
                  VALUES ($1, $2, $3, $4, $5 IS NOT NULL, $5) ON CONFLICT DO NOTHING";
    Ok(tx.run(sql!(insert, id, sandbox, signed(start_id), on_terminal, sealed)).await? > 0)
}

/// Oldest first.
pub async fn list_open(db: &mut Db, sandbox: &SandboxId) -> Result<Vec<OpenCommand>> {
    let select = "SELECT c.id, c.start_id, c.on_terminal, c.background, CASE WHEN NOT e.redacted THEN e.detail END AS line
                  FROM commands c JOIN events e ON e.id = c.start_id
                  WHERE c.sandbox_id = $1 AND c.ended_at IS NULL ORDER BY c.start_id";
    db.all(sql!(select, sandbox)).await
}

/// Whether it has not ended, and its sandbox is neither stopped nor deleted.
pub async fn may_be_running(db: &mut Db, id: &CommandId) -> Result<bool> {
    let select = "SELECT EXISTS (SELECT 1 FROM commands c JOIN sandboxes s ON s.id = c.sandbox_id
                      WHERE c.id = $1 AND c.ended_at IS NULL AND s.status NOT IN ('stopped', 'deleted'))";
    db.value(sql!(select, id)).await
}

/// Whether a private entry has begun in the sandbox since this event.
pub async fn had_private_entry(db: &mut Db, sandbox: &SandboxId, start_id: u64) -> Result<bool> {
    let select = "SELECT EXISTS (SELECT 1 FROM events WHERE sandbox_id = $1 AND kind = 'takeover' AND id > $2 AND operation = $3)";
    db.value(sql!(select, sandbox, signed(start_id), EventType::ControlPrivateStart.as_str())).await
}

/// Oldest first.
pub async fn list_background(db: &mut Db, sandbox: &SandboxId) -> Result<Vec<Command>> {
    let rows: Vec<BackgroundRow> = db.all(sql!([SELECT_BACKGROUND, " ORDER BY c.start_id"], sandbox)).await?;
    Ok(rows.into_iter().map(|row| row.into_command(&db.store)).collect())
}

/// With its stdout and stderr, which are empty until it has ended.
pub async fn find_background(
    db: &mut Db,
    sandbox: &SandboxId,
    id: &CommandId,
) -> Result<Option<(Command, [Tail; 2])>> {
    let Some(row) =
        db.optional::<BackgroundRow>(sql!([SELECT_BACKGROUND, " AND c.id = $2"], sandbox, id)).await?
    else {
        return Ok(None);
    };
    let select =
        "SELECT stdout_bytes, sealed_stdout, stderr_bytes, sealed_stderr FROM commands WHERE id = $1";
    let (stdout_bytes, stdout, stderr_bytes, stderr) =
        db.optional(sql!(select, id)).await?.unwrap_or_default();
    let tail = |end_offset, sealed| Tail { end_offset, data: unsealed(&db.store, id, sealed) };
    let tails = [tail(stdout_bytes, stdout), tail(stderr_bytes, stderr)];
    Ok(Some((row.into_command(&db.store), tails)))
}

/// Adds the end to the timeline, unless the command has one.
pub(crate) async fn finish(tx: &mut Transaction, end: &CommandEnd) -> Result<()> {
    let select = "SELECT c.start_id, c.background, e.user_id, e.grant_id, e.actor, e.redacted
                  FROM commands c JOIN events e ON e.id = c.start_id WHERE c.id = $1 AND c.ended_at IS NULL";
    let Some(start) = tx.optional::<Start>(sql!(select, &end.id)).await? else { return Ok(()) };
    let author = Author { user: start.user_id, grant: start.grant_id, label: start.actor };
    let mut event = NewEvent { start_id: Some(start.start_id), ..end.event.clone().by(author) };
    if start.redacted {
        (event.detail, event.output, event.restricted) = (String::new(), None, None);
    }
    events::insert(tx, &event).await?;
    if !start.background {
        return tx.run(sql!("DELETE FROM commands WHERE id = $1", &end.id)).await.map(drop);
    }
    let [stdout, stderr] = &end.tails;
    let seal = |tail: &Tail| {
        (!start.redacted).then(|| tx.store.keyring().seal(end.id.as_str(), &tail.data)).transpose()
    };
    let update = sql!(
        "UPDATE commands SET ended_at = $2, exit_code = $3, timed_out = $4, stdout_bytes = $5, sealed_stdout = $6,
             stderr_bytes = $7, sealed_stderr = $8, notices = $9
         WHERE id = $1",
        &end.id,
        event.at,
        event.exit_code,
        end.timed_out,
        signed(stdout.end_offset),
        seal(stdout)?,
        signed(stderr.end_offset),
        seal(stderr)?,
        Json(&end.notices),
    );
    tx.run(update).await?;
    let forget_oldest = "DELETE FROM commands WHERE id IN (
                             SELECT id FROM commands WHERE sandbox_id = $1 AND ended_at IS NOT NULL
                             ORDER BY ended_at DESC, start_id DESC LIMIT -1 OFFSET $2)";
    tx.run(sql!(forget_oldest, &event.sandbox, limits::BACKGROUND_STORED_COMMANDS)).await.map(drop)
}

/// Empty if it was redacted, or its key was lost.
fn unsealed(store: &Store, id: &CommandId, sealed: Option<String>) -> Vec<u8> {
    sealed.and_then(|sealed| store.keyring().try_unseal(id.as_str(), &sealed)).unwrap_or_default()
}

/// Forgets the background commands that ended before `time`.
pub async fn expire(tx: &mut Transaction, time: Timestamp) -> Result<()> {
    tx.run(sql!("DELETE FROM commands WHERE ended_at < $1", time)).await.map(drop)
}
