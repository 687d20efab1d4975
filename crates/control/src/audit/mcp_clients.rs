//! Which MCP clients are connected, as their servers report. Nothing but this list depends on those reports.

use std::sync::Arc;

use parking_lot::Mutex;
use pols_api::{
    Change, EventType, KeyId, McpClient, McpClientReport, McpTransport, OrgId, Timestamp, limits,
    text::shortened,
};
use pols_store as store;
use pols_store::{Store, events::NewEvent};

use crate::{
    Actor, Result,
    authz::{Authz, actor::Grant, operations::Operation},
};

const CLIENTS_PER_KEY: usize = 50;

#[derive(Default)]
pub(crate) struct KnownClients(Mutex<Vec<Known>>);

/// Least recently heard of first.
struct Known {
    org: OrgId,
    key: KeyId,
    instance: String,
    client: McpClient,
    gone_at: Timestamp,
}

#[derive(Clone)]
pub struct McpClients {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) known: Arc<KnownClients>,
}

impl McpClients {
    pub async fn report_mcp_client(&self, actor: &Actor, report: McpClientReport) -> Result<()> {
        self.authz.permit(actor, Operation::ReportMcpClient).await?;
        let Grant::Key { id: key, name: key_name, .. } = &actor.grant else { return Ok(()) };
        let (short, now) = (|text: &str| shortened(text, limits::LABEL_CHARS), Timestamp::now());
        let (name, toolset) = (short(&report.name), short(&report.toolset));
        let instance = format!("{} {toolset} {name} {}", report.transport, short(&report.instance));

        let mut all = self.known.0.lock();
        all.retain(|known| known.gone_at > now);
        let before = all.extract_if(.., |known| known.key == *key && known.instance == instance).last();
        if before.is_none() && !report.gone {
            let detail = format!("{name}, with the {toolset} tools");
            self.store.queue_event_unless_behind(
                NewEvent::new(&actor.org, None, EventType::McpConnect, &detail).by(actor),
            );
        }
        let mut client = before.map_or_else(
            || McpClient {
                name,
                version: short(&report.version),
                transport: report.transport,
                toolset,
                key_name: key_name.clone(),
                owner: actor.user.clone(),
                connected_at: now,
                last_tool: None,
                last_call_at: None,
            },
            |known| known.client,
        );
        if let Some(tool) = &report.tool {
            (client.last_tool, client.last_call_at) = (Some(short(tool)), Some(now));
        }
        let own: Vec<usize> = (0..all.len()).filter(|index| all[*index].key == *key).collect();
        if own.len() >= CLIENTS_PER_KEY {
            all.remove(own[0]);
        }
        if !report.gone {
            // Over HTTP a client has no connection that could end; the others report twice a minute.
            let gone_at = now.plus_seconds(if report.transport == McpTransport::Http { 3600 } else { 75 });
            all.push(Known { org: actor.org.clone(), key: key.clone(), instance, client, gone_at });
        }
        self.store.outbox().publish(&actor.org, Change::Agents);
        Ok(())
    }

    /// In the order in which they connected, without those whose key has ended.
    pub async fn list_mcp_clients(&self, actor: &Actor) -> Result<Vec<McpClient>> {
        self.authz.permit(actor, Operation::ListMcpClients).await?;
        let now = Timestamp::now();
        let keys = store::api_keys::live_ids(&mut self.store.read(), &actor.org).await?;
        let all = self.known.0.lock();
        let present = all
            .iter()
            .filter(|known| known.org == actor.org && known.gone_at > now && keys.contains(&known.key));
        let mut clients: Vec<_> = present.map(|known| known.client.clone()).collect();
        clients.sort_by_key(|client| client.connected_at);
        Ok(clients)
    }
}
