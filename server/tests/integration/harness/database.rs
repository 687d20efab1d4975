use sqlx::{AssertSqlSafe, ConnectOptions, SqliteConnection, sqlite::SqliteConnectOptions};

use super::Server;

/// The server's own, for scenes that are slow to make through the API, and to see what is stored.
pub struct Database(SqliteConnection);

impl Database {
    pub async fn of(server: &Server) -> Self {
        let options = SqliteConnectOptions::new().filename(server.data_dir().join("state/pols.db"));
        Self(options.busy_timeout(super::time_limit()).connect().await.unwrap())
    }

    pub async fn run(&mut self, statements: &str) {
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut self.0).await.unwrap();
    }

    /// Whether `SELECT 1 FROM {rows}` finds any.
    pub async fn has(&mut self, rows: &str) -> bool {
        let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT EXISTS (SELECT 1 FROM {rows})")));
        query.fetch_one(&mut self.0).await.unwrap()
    }
}
