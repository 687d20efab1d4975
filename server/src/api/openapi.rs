//! The OpenAPI document: an entry for each endpoint, and what is the same for all of them.

use axum::routing::MethodRouter;
use http::StatusCode;
use pols_api::{Page, Problem};
use pols_control::Control;
use utoipa::{
    IntoParams, OpenApi as _, PartialSchema, ToSchema,
    openapi::{
        Array, Content, ContentBuilder, HttpMethod, ObjectBuilder, OpenApi, Paths, Ref, RefOr, Required,
        ResponseBuilder, Schema, Type,
        path::{Operation, Parameter, ParameterBuilder, ParameterIn},
        request_body::RequestBodyBuilder,
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};
use utoipa_axum::router::UtoipaMethodRouter;

/// A file's bytes.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub struct FileContent(#[expect(dead_code, reason = "only its schema is used")] Vec<u8>);

/// An endpoint's operation, and the schemas that it refers to.
pub struct Entry {
    operation: Operation,
    schemas: Vec<(String, RefOr<Schema>)>,
}

impl Entry {
    /// The first paragraph of `doc` is the summary.
    pub fn new(name: &str, tag: &str, doc: &[&str]) -> Self {
        let text = Vec::from_iter(doc.iter().map(|line| line.trim())).join("\n");
        let mut paragraphs = text.splitn(2, "\n\n").map(str::to_owned);
        let mut operation = Operation::new();
        operation.operation_id = Some(name.to_owned());
        operation.tags = Some(vec![tag.to_owned()]);
        operation.summary = paragraphs.next();
        operation.description = paragraphs.next();
        Self { operation, schemas: Vec::new() }
    }

    pub fn needs_key(&mut self, needs_key: bool) {
        self.operation.security = (!needs_key).then(|| vec![SecurityRequirement::default()]);
    }

    pub fn add_parameters<T: IntoParams>(&mut self) {
        let parameters = T::into_params(|| Some(ParameterIn::Query));
        self.operation.parameters.get_or_insert_default().extend(parameters.into_iter().map(Into::into));
    }

    pub fn set_body<T: ToSchema>(&mut self, media_type: &str) {
        let content = Content::new(Some(self.refer_to::<T>()));
        let body = RequestBodyBuilder::new().content(media_type, content).required(Some(Required::True));
        self.operation.request_body = Some(body.build().into());
    }

    pub fn add_reply(&mut self, status: StatusCode, description: &str, contents: Vec<(&str, RefOr<Schema>)>) {
        let mut reply = ResponseBuilder::new().description(description);
        for (media_type, schema) in contents {
            reply = reply.content(media_type, Content::new(Some(schema)));
        }
        self.operation.responses.responses.insert(status.as_str().to_owned(), reply.build().into());
    }

    pub fn refer_to<T: ToSchema>(&mut self) -> RefOr<Schema> {
        T::schemas(&mut self.schemas);
        self.define(T::name().into(), T::schema())
    }

    /// Its items stand inline, and generated clients have names for them.
    pub fn refer_to_page<T: ToSchema>(&mut self) -> RefOr<Schema> {
        self.refer_to::<T>();
        let mut page = Page::<T>::schema();
        if let RefOr::T(Schema::Object(page)) = &mut page {
            page.properties.insert("items".to_owned(), Array::new(T::schema()).into());
        }
        self.define(format!("Page_{}", T::name()), page)
    }

    fn define(&mut self, name: String, schema: RefOr<Schema>) -> RefOr<Schema> {
        self.schemas.push((name.clone(), schema));
        Ref::from_schema_name(name).into()
    }

    pub fn into_route(
        mut self,
        method: &str,
        path: &str,
        handler: MethodRouter<Control>,
    ) -> UtoipaMethodRouter<Control> {
        let method = match method {
            "POST" => HttpMethod::Post,
            "PUT" => HttpMethod::Put,
            "PATCH" => HttpMethod::Patch,
            "DELETE" => HttpMethod::Delete,
            _ => HttpMethod::Get,
        };
        // Generated clients take parameters in this order, whatever the order of the arguments.
        let is_header = |parameter: &RefOr<Parameter>| matches!(parameter, RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Header);
        self.operation.parameters.iter_mut().for_each(|parameters| parameters.sort_by_key(is_header));
        let mut paths = Paths::new();
        paths.add_path_operation(path, vec![method], self.operation);
        (self.schemas, paths, handler)
    }
}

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
