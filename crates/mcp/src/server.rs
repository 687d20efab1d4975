//! Serves a toolset to one client, with progress and cancellation for every call.

use std::{
    convert::Infallible,
    str::FromStr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use pols_api::{McpTransport, SandboxId};
use pols_client::Client;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, ClientJsonRpcMessage, Implementation, ListToolsResult,
        PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
        ServerJsonRpcMessage,
    },
    service::{NotificationContext, RequestContext, ServerInitializeError},
    transport::{IntoTransport, OneshotTransport},
};
use tokio::{sync::watch, time::Instant};

use crate::{
    browser,
    call::{Call, Failure},
    coding,
    compat::{embedenv, microsandbox},
    inside, pols,
    presence::Presence,
    tool::Tool,
};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// The toolsets that act on sandboxes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Toolset {
    Pols,
    Coding,
    Browser,
    Microsandbox,
    Embedenv,
}

impl FromStr for Toolset {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "pols" => Ok(Self::Pols),
            "coding" => Ok(Self::Coding),
            "browser" => Ok(Self::Browser),
            "microsandbox" => Ok(Self::Microsandbox),
            "embedenv" => Ok(Self::Embedenv),
            "local" => Err(
                "The local toolset acts on the client's own machine. Run `pols mcp --toolset local` there.",
            ),
            _ => Err("toolset must be pols, coding, browser, microsandbox or embedenv."),
        }
    }
}

pub(crate) type Connect = dyn Fn() -> Result<Client, String> + Send + Sync;

/// Cheap to clone.
#[derive(Clone)]
pub struct Server {
    tools: Arc<[Tool]>,
    instructions: Arc<str>,
    connect: Arc<Connect>,
    presence: Arc<Presence>,
    /// For a client inside a sandbox.
    sandbox: Option<SandboxId>,
}

impl Server {
    /// `connect` is asked at each call, so that a new login takes effect without a restart.
    pub fn new(
        toolset: Toolset,
        transport: McpTransport,
        connect: impl Fn() -> Result<Client, String> + Send + Sync + 'static,
    ) -> Self {
        type Shared = LazyLock<Arc<[Tool]>>;
        static POLS: Shared = LazyLock::new(|| pols::tools().into());
        static CODING: Shared = LazyLock::new(|| coding::tools().into());
        static BROWSER: Shared = LazyLock::new(|| browser::tools().into());
        static MICROSANDBOX: Shared = LazyLock::new(|| microsandbox::tools().into());
        static EMBEDENV: Shared = LazyLock::new(|| embedenv::tools().into());
        let (name, tools, instructions) = match toolset {
            Toolset::Pols => ("pols", &POLS, pols::INSTRUCTIONS),
            Toolset::Coding => ("coding", &CODING, coding::INSTRUCTIONS),
            Toolset::Browser => ("browser", &BROWSER, browser::INSTRUCTIONS),
            Toolset::Microsandbox => ("microsandbox", &MICROSANDBOX, microsandbox::INSTRUCTIONS),
            Toolset::Embedenv => ("embedenv", &EMBEDENV, embedenv::INSTRUCTIONS),
        };
        let connect: Arc<Connect> = Arc::new(connect);
        let presence = Presence::new(name, transport, connect.clone()).into();
        Self { tools: Arc::clone(tools), instructions: instructions.into(), connect, presence, sandbox: None }
    }

    #[cfg(feature = "local")]
    pub fn local(machine: crate::local::Machine) -> Self {
        let connect: Arc<Connect> = Arc::new(|| Err("The local toolset uses no server.".into()));
        let presence = Presence::new("local", McpTransport::Stdio, connect.clone()).into();
        Self {
            instructions: machine.warning().into(),
            tools: machine.tools().into(),
            connect,
            presence,
            sandbox: None,
        }
    }

    /// For a client inside this sandbox. `api` must be confined to it.
    pub fn inside(
        sandbox: SandboxId,
        api: impl Fn() -> Result<Client, String> + Send + Sync + 'static,
    ) -> Self {
        static TOOLS: LazyLock<Arc<[Tool]>> = LazyLock::new(|| inside::tools().into());
        // It has no key, and so is not among the connections.
        let presence = Presence::new("inside", McpTransport::Stdio, Arc::new(|| Err(String::new()))).into();
        Self {
            tools: TOOLS.clone(),
            instructions: inside::INSTRUCTIONS.into(),
            connect: Arc::new(api),
            presence,
            sandbox: Some(sandbox),
        }
    }

    /// The response to one request that belongs to no session. Dropping this cancels the call.
    pub async fn answer(self, request: &[u8]) -> Vec<u8> {
        let refusal = |error: ErrorData| {
            let id = serde_json::from_slice::<serde_json::Value>(request)
                .ok()
                .and_then(|mut request| request.get_mut("id").map(|id| id.take()));
            serde_json::json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string().into_bytes()
        };
        let Ok(request @ ClientJsonRpcMessage::Request(_)) = serde_json::from_slice(request) else {
            return refusal(ErrorData::invalid_request("This is not a request of MCP.", None));
        };
        let (transport, mut messages) = OneshotTransport::<RoleServer>::new(request);
        let _service = rmcp::service::serve_directly(self, transport, None);
        while let Some(message) = messages.recv().await {
            if let ServerJsonRpcMessage::Response(_) | ServerJsonRpcMessage::Error(_) = message {
                return serde_json::json!(message).to_string().into_bytes();
            }
        }
        refusal(ErrorData::internal_error("The call ended without a result.", None))
    }

    /// Until the client closes standard input.
    pub async fn serve_stdio(self) -> std::io::Result<()> {
        self.serve_connection((tokio::io::stdin(), tokio::io::stdout())).await
    }

    /// For a transport that has one client, and ends when that leaves.
    pub async fn serve_connection<E, A>(
        self,
        transport: impl IntoTransport<RoleServer, E, A>,
    ) -> std::io::Result<()>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let presence = self.presence.clone();
        let served = async {
            match self.serve(transport).await {
                Ok(service) => Ok(service.waiting().await.map(drop)?),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(std::io::Error::other(error.to_string())),
            }
        };
        presence.during(served).await
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("pols", env!("CARGO_PKG_VERSION")))
            .with_instructions(&*self.instructions)
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        self.presence.heard(context.peer.peer_info().map(|info| info.client_info.clone()), None);
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.presence.heard(context.client_info(), None);
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(|tool| tool.definition.clone()).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = self.tools.iter().find(|tool| tool.definition.name == request.name) else {
            let names: Vec<_> = self.tools.iter().map(|tool| &*tool.definition.name).collect();
            let message = format!("There is no such tool. This server has {}.", names.join(", "));
            return Err(ErrorData::invalid_params(message, None));
        };
        self.presence.heard(context.client_info(), Some(&request.name));
        let (status, latest) = watch::channel("Working".to_owned());
        let call = Call::new((self.connect)().map_err(Failure::new), status);
        let mut arguments = request.arguments.unwrap_or_default();
        self.sandbox.iter().for_each(|sandbox| tool.fill_in_sandbox(&mut arguments, sandbox.as_str()));
        // Dropping the tool hangs up on the API, which then kills any command that it was running.
        tokio::select! {
            result = tool.run(call, arguments, &self.tools) => Ok(result.into()),
            never = report_progress(&context, latest) => match never {},
            () = context.ct.cancelled() => Err(ErrorData::internal_error("The call was cancelled.", None)),
        }
    }
}

/// Progress is the seconds that have passed.
async fn report_progress(
    context: &RequestContext<RoleServer>,
    status: watch::Receiver<String>,
) -> Infallible {
    let Some(token) = context.meta.get_progress_token() else { return std::future::pending().await };
    let started = Instant::now();
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        let message = status.borrow().clone();
        let progress = ProgressNotificationParam::new(token.clone(), started.elapsed().as_secs_f64().floor());
        // A client that lost its stream may come back for the result.
        context.peer.notify_progress(progress.with_message(message)).await.ok();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_schema_is_a_plain_object_whose_arguments_have_one_type() {
        for tool in [pols::tools(), browser::tools(), microsandbox::tools(), embedenv::tools()].concat() {
            let (input, output) = (json!(tool.definition.input_schema), json!(tool.definition.output_schema));
            let name = &tool.definition.name;
            for schema in [&input, &output].into_iter().filter(|schema| !schema.is_null()) {
                assert_eq!(schema["type"], "object", "{name}");
                assert!(!schema.to_string().contains("$ref"), "{name}");
            }
            assert_eq!(input["additionalProperties"], false, "{name}");
            for (argument, schema) in input["properties"].as_object().unwrap() {
                assert!(
                    schema["type"].is_string() && schema["type"] != "null",
                    "{name} {argument}: {schema}"
                );
            }
        }
    }
}
