//! What has happened: the timeline, recordings, webhooks and the changes that open pages follow.

pub(crate) mod changes;
pub(crate) mod export;
pub(crate) mod mcp_clients;
pub(crate) mod milestones;
pub(crate) mod recordings;
pub(crate) mod redact;
pub(crate) mod timeline;
pub(crate) mod webhooks;
