//! A method for each endpoint, and the few that call one repeatedly.

use std::time::{Duration, Instant};

use pols_api::{
    endpoint::{
        Created, Download, IdempotencyKey, Json, List, NoContent, Number, Paged, Path, Query, SecretJson,
        Socket, Upload, Wait,
    },
    *,
};
use reqwest::Method;

use crate::{
    Client, Result,
    call::{Call, RETRY_PAUSE},
    inputs::Input,
    replies::Reply,
};

macro_rules! methods {
    ($(
        $(#[doc = $doc:literal])*
        $name:ident($($argument:ident: $kind:ty),*) -> $reply:ty {
            route: $method:ident $path:literal, tag: $tag:ident, reply: $description:literal,
            who: $who:ident, scope: $scope:ident, by: $($by:ident).+,
            $(types: $types:expr,)? $(seconds: $seconds:expr,)?
        }
    )*) => {$(
        $(#[doc = $doc])*
        pub async fn $name(&self, $($argument: <$kind as Input>::Value<'_>),*) -> Result<<$reply as Reply>::Value> {
            let call = Call::new(self, Method::$method, $path) $(.lasting($seconds))?;
            $(let call = <$kind as Input>::add(call, stringify!($argument), $argument).await?;)*
            <$reply as Reply>::receive(call, &<[&[&str]]>::concat(&[$(&$types)?])).await
        }
    )*};
}

impl Client {
    pols_api::endpoints!(methods);

    /// All that match, however many pages they take. The query's cursor and limit are not used.
    pub async fn all_sandboxes(&self, query: SandboxQuery) -> Result<Vec<Sandbox>> {
        let mut query = SandboxQuery { cursor: None, limit: Some(limits::PAGE_MAX_ITEMS), ..query };
        let mut sandboxes = Vec::new();
        loop {
            let page = self.list_sandboxes(&query).await?;
            sandboxes.extend(page.items);
            query.cursor = page.next_cursor;
            if query.cursor.is_none() {
                return Ok(sandboxes);
            }
        }
    }

    /// As `poll_command`. With `wait_seconds`, it also waits out a restart of the server or a stall of the guest.
    pub async fn follow_command(
        &self,
        sb: &str,
        command: &CommandId,
        query: &CommandQuery,
    ) -> Result<CommandOutput> {
        let deadline = Instant::now() + Duration::from_secs(limits::EXEC_DETACH_SECONDS.into());
        loop {
            match self.poll_command(sb, command, query).await {
                Err(error)
                    if query.wait_seconds.is_some() && error.may_pass() && Instant::now() < deadline =>
                {
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }
}
