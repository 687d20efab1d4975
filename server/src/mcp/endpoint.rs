//! One toolset for one key, with the sessions that clients of MCP's earlier revisions open.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use axum::{body::Body, extract::Request, response::Response};
use parking_lot::Mutex;
use pols_mcp::Server;
use rmcp::transport::streamable_http_server::{
    SessionId, SessionManager, StreamableHttpServerConfig, StreamableHttpService,
    session::local::LocalSessionManager,
};

use crate::host_router::header_text;

const SESSION_HEADER: &str = "mcp-session-id";
const MAX_SESSIONS: usize = 100;
/// Few clients start a new session by themselves, and a person may well pause for hours.
const SESSION_IDLE: Duration = Duration::from_secs(8 * 3600);

pub struct Endpoint {
    service: StreamableHttpService<Server, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
    /// Least recently used first.
    used: Mutex<VecDeque<SessionId>>,
}

impl Endpoint {
    pub fn new(server: Server) -> Self {
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(SESSION_IDLE);
        let sessions = Arc::new(sessions);
        // Host and Origin have been checked against the server's own settings.
        let config = StreamableHttpServerConfig::default().disable_allowed_hosts();
        let service = StreamableHttpService::new(move || Ok(server.clone()), sessions.clone(), config);
        Self { service, sessions, used: Mutex::default() }
    }

    pub async fn serve(&self, request: Request) -> Response {
        let resumed = header_text(request.headers(), SESSION_HEADER).map(SessionId::from);
        let response = self.service.handle(request).await;
        let session = header_text(response.headers(), SESSION_HEADER).map(SessionId::from).or(resumed);
        if let Some(session) = session.filter(|_| response.status().is_success()) {
            self.note_use(session).await;
        }
        response.map(Body::new)
    }

    /// Ends every stream and session.
    pub async fn close(&self) {
        self.service.config.cancellation_token.cancel();
        let used = std::mem::take(&mut *self.used.lock());
        for session in used {
            self.sessions.close_session(&session).await.ok();
        }
    }

    /// Many clients leave without ending their session, so past the limit the stalest one gives way.
    async fn note_use(&self, session: SessionId) {
        let stalest = {
            let open = self.sessions.sessions.read().await;
            let mut used = self.used.lock();
            used.retain(|other| *other != session && open.contains_key(other));
            used.push_back(session);
            if used.len() > MAX_SESSIONS { used.pop_front() } else { None }
        };
        if let Some(stalest) = stalest {
            self.sessions.close_session(&stalest).await.ok();
        }
    }
}
