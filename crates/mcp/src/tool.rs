//! A tool: its description for clients, and a function from typed arguments to a typed result.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, ToolAnnotations};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::{
    call::{Call, Failure, Result},
    coerce,
    content::{Picture, RESULT_BYTES},
    schema,
};

const SANDBOX: &str = "sandbox";

/// Gives each struct what a tool's arguments need. A misspelt name is refused rather than ignored.
macro_rules! arguments {
    ($($item:item)*) => {$(
        #[derive(serde::Deserialize, utoipa::ToSchema)]
        #[serde(deny_unknown_fields)]
        $item
    )*};
}

macro_rules! results {
    ($($item:item)*) => {$(
        #[derive(serde::Serialize, utoipa::ToSchema)]
        $item
    )*};
}

pub(crate) use {arguments, results};

arguments! {
    pub struct Nothing {}
}

/// What a client is told about a tool's effects, so that it knows which calls to confirm.
#[derive(Clone, Copy, PartialEq)]
pub enum Hint {
    ReadOnly,
    /// Reads from the internet.
    Fetches,
    NotDestructive,
    /// It may delete or overwrite, and doing it twice does no more.
    Destructive,
    /// It overwrites, and doing it twice may do more.
    Edits,
    /// Runs commands or input, which can do anything and reach the internet.
    OpenWorld,
}

type Run = dyn Fn(Call, JsonObject) -> BoxFuture<'static, Result<CallToolResult>> + Send + Sync;

#[derive(Clone)]
pub struct Tool {
    pub definition: rmcp::model::Tool,
    /// The schema by which arguments of another type are converted.
    types: Arc<Value>,
    run: Arc<Run>,
}

impl Tool {
    pub fn new<A, R, F>(
        name: &'static str,
        hint: Hint,
        description: &'static str,
        run: impl Fn(Call, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + ToSchema,
        R: Reply,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let read_only = matches!(hint, Hint::ReadOnly | Hint::Fetches);
        let annotations = ToolAnnotations::new()
            .read_only(read_only)
            .destructive(matches!(hint, Hint::Destructive | Hint::Edits | Hint::OpenWorld))
            .idempotent(read_only || hint == Hint::Destructive)
            .open_world(matches!(hint, Hint::Fetches | Hint::OpenWorld));
        let mut definition = rmcp::model::Tool::new(name, description, schema::of_arguments::<A>())
            .with_annotations(annotations);
        definition.output_schema = R::schema().map(Arc::new);
        let input = definition.input_schema.clone();
        let run = move |call, arguments| {
            let running = parse(name, &input, arguments).map(|arguments| run(call, arguments));
            async move { running?.await?.into_result() }.boxed()
        };
        Self { types: Arc::new(json!(definition.input_schema)), definition, run: Arc::new(run) }
    }

    /// For a list whose items the client is shown no schema of.
    pub fn with_items<T: ToSchema>(mut self, argument: &str) -> Self {
        Arc::make_mut(&mut self.types)["properties"][argument]["items"] = schema::of::<T>().into();
        self
    }

    /// For a server that fills that argument in.
    pub fn without_sandbox(mut self) -> Self {
        let schema = Arc::make_mut(&mut self.definition.input_schema);
        schema.get_mut("properties").and_then(Value::as_object_mut).map(|all| all.remove(SANDBOX));
        if let Some(required) = schema.get_mut("required").and_then(Value::as_array_mut) {
            required.retain(|name| name != SANDBOX);
        }
        self
    }

    pub fn fill_in_sandbox(&self, arguments: &mut JsonObject, sandbox: &str) {
        if self.types["properties"].get(SANDBOX).is_some() {
            arguments.insert(SANDBOX.into(), sandbox.into());
        }
    }

    /// The same tool under a second name as well.
    pub fn with_alias(self, name: &'static str) -> [Self; 2] {
        let mut alias = self.clone();
        alias.definition.name = name.into();
        alias.definition.description = Some(format!("The same as {}.", self.definition.name).into());
        [self, alias]
    }

    /// `tools` are all that the agent has.
    pub async fn run(&self, call: Call, mut arguments: JsonObject, tools: &[Self]) -> CallToolResult {
        coerce::fields(&mut arguments, &[&self.types]);
        (self.run)(call, arguments).await.unwrap_or_else(|failure| {
            let text = failure.into_text(|name| tools.iter().any(|tool| tool.definition.name == name));
            CallToolResult::error(vec![ContentBlock::text(text)])
        })
    }
}

fn parse<A: DeserializeOwned>(tool: &str, schema: &JsonObject, mut arguments: JsonObject) -> Result<A> {
    /// The parser's message can repeat a whole value.
    const FAULT_CHARS: usize = 400;
    // Some models write null for each argument that they mean to leave out.
    arguments.retain(|_, value| !value.is_null());
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        let fault: String = error.to_string().chars().take(FAULT_CHARS).collect();
        let argument = error.path().iter().next().map(ToString::to_string).unwrap_or_default();
        let help = schema.get("properties").and_then(|all| all.get(&argument)?["description"].as_str());
        let help = help.map(|help| format!(" {argument}: {help}")).unwrap_or_default();
        Failure::new(format!("Bad arguments: {fault}. {tool} takes {}.{help}", schema::synopsis(schema)))
    })
}

pub trait Reply: Send {
    /// `None` for a result that has no structured part.
    fn schema() -> Option<JsonObject> {
        None
    }

    fn into_result(self) -> Result<CallToolResult>;
}

impl<T: Serialize + ToSchema + Send> Reply for T {
    fn schema() -> Option<JsonObject> {
        Some(schema::of::<T>())
    }

    /// The text repeats the structured result, for clients that read only text.
    fn into_result(self) -> Result<CallToolResult> {
        let value = json!(self);
        let text = value.to_string();
        if text.len() > RESULT_BYTES {
            return Err(Failure::new(format!(
                "The result is {} KiB, and one over MCP can be at most {} KiB. Ask for less, or use the pols CLI \
                 or the REST API.",
                text.len() >> 10,
                RESULT_BYTES >> 10
            )));
        }
        let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
        result.structured_content = Some(value);
        Ok(result)
    }
}

/// Pictures, and facts about them as text. Some clients give their model nothing but a structured part, so it has none.
pub struct Illustrated<T>(pub Vec<Picture>, pub T);

impl<T: Reply> Reply for Illustrated<T> {
    fn into_result(self) -> Result<CallToolResult> {
        let pictures = self.0.into_iter().map(Picture::into_content);
        Ok(CallToolResult::success(pictures.chain(self.1.into_result()?.content).collect()))
    }
}

/// Lines for a model to read, which JSON would only clutter.
pub struct Plain(pub String);

impl Reply for Plain {
    fn into_result(self) -> Result<CallToolResult> {
        Ok(CallToolResult::success(vec![ContentBlock::text(self.0)]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    results! {
        struct Long { text: String }
    }

    #[test]
    fn a_result_past_the_limit_is_an_error_rather_than_a_part() {
        assert!(Long { text: "x".repeat(RESULT_BYTES - 100) }.into_result().is_ok());
        let failure = Long { text: "x".repeat(RESULT_BYTES) }.into_result().unwrap_err();
        assert!(failure.message.contains("at most 4096 KiB"), "{}", failure.message);
    }
}
