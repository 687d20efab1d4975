use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::{Program, Running};

/// Speaks to `pols mcp` over stdio, one request at a time.
pub struct McpClient(Running);

impl McpClient {
    pub async fn start(program: Program) -> Self {
        let mut client = Self(program.spawn());
        let about = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        client.ask("initialize", about).await;
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        client
    }

    pub async fn tools(&mut self) -> Vec<Value> {
        self.ask("tools/list", json!({})).await["result"]["tools"].as_array().unwrap().clone()
    }

    /// The whole reply.
    pub async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": "asked", "method": method, "params": params})).await;
        serde_json::from_str(&self.0.line_with(r#""id":"asked""#).await).unwrap()
    }

    async fn send(&mut self, message: Value) {
        self.0.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }
}
