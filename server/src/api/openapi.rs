//! Adds to the OpenAPI document what is the same for every route.

use pols_api::Problem;
use utoipa::{
    OpenApi as _,
    openapi::{
        ContentBuilder, ObjectBuilder, OpenApi, Ref, Required, ResponseBuilder, Type,
        path::{Operation, ParameterBuilder, ParameterIn},
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "pols", description = "Linux sandboxes for AI agents."),
    servers((url = "/api/v1")),
    security(("api_key" = [])),
    components(schemas(
        Problem,
        pols_api::CodeOutput,
        pols_api::RunCode,
        pols_api::ExecControl,
        pols_api::FileMode,
        pols_api::Timestamp,
        pols_api::ExecEnd,
        pols_api::TerminalControl,
        pols_api::TerminalEvent,
    ))
)]
struct Common;

pub fn complete(routes: OpenApi) -> OpenApi {
    let mut document = Common::openapi().merge_from(routes);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("api_key", bearer);
    let problem = ResponseBuilder::new()
        .description("Why the request failed, and what to do next")
        .content(
            "application/problem+json",
            ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build(),
        )
        .build();
    for (_, path, operation) in operations(&mut document) {
        operation.responses.responses.insert("default".into(), problem.clone().into());
        for name in path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')) {
            let (kind, description) = match name {
                "sb" => (Type::String, "A sandbox's id or name".to_owned()),
                "port" => (Type::Integer, "The port in the sandbox".to_owned()),
                "event" => (Type::Integer, "The event's id".to_owned()),
                "template" | "volume" | "secret" => (Type::String, format!("The {name}'s id or name")),
                "image" => (Type::String, "An image's name or digest".to_owned()),
                _ => (Type::String, format!("The {name}'s id")),
            };
            let parameter = ParameterBuilder::new()
                .name(name)
                .parameter_in(ParameterIn::Path)
                .required(Required::True)
                .description(Some(description))
                .schema(Some(ObjectBuilder::new().schema_type(kind)));
            operation.parameters.get_or_insert_default().push(parameter.build().into());
        }
    }
    document
}

/// Each operation with its method and path.
pub fn operations(document: &mut OpenApi) -> impl Iterator<Item = (&'static str, &str, &mut Operation)> {
    document.paths.paths.iter_mut().flat_map(|(path, item)| {
        [
            ("GET", &mut item.get),
            ("POST", &mut item.post),
            ("PUT", &mut item.put),
            ("PATCH", &mut item.patch),
            ("DELETE", &mut item.delete),
        ]
        .into_iter()
        .filter_map(|(method, operation)| Some((method, path.as_str(), operation.as_mut()?)))
    })
}
