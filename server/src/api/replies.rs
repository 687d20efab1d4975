//! For each kind of reply: how it is sent, and how the OpenAPI document describes it.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use pols_api::{
    Page,
    endpoint::{Created, Download, Json, List, NoContent, Paged, Socket},
};
use serde::Serialize;
use utoipa::{PartialSchema, ToSchema};

use super::openapi::{Entry, FileContent};

const JSON: &str = "application/json";

pub trait Reply {
    type Value;

    fn respond(value: Self::Value) -> Response;

    fn describe(entry: &mut Entry, description: &str, media_types: &[&str]);
}

fn describe_json<T: ToSchema>(entry: &mut Entry, status: StatusCode, description: &str) {
    let schema = entry.refer_to::<T>();
    entry.add_reply(status, description, vec![(JSON, schema)]);
}

impl<T: Serialize + ToSchema> Reply for Json<T> {
    type Value = T;

    fn respond(value: T) -> Response {
        axum::Json(value).into_response()
    }

    fn describe(entry: &mut Entry, description: &str, _: &[&str]) {
        describe_json::<T>(entry, StatusCode::OK, description);
    }
}

impl<T: Serialize + ToSchema> Reply for Created<T> {
    type Value = T;

    fn respond(value: T) -> Response {
        (StatusCode::CREATED, axum::Json(value)).into_response()
    }

    fn describe(entry: &mut Entry, description: &str, _: &[&str]) {
        describe_json::<T>(entry, StatusCode::CREATED, description);
    }
}

impl<T: Serialize + ToSchema> Reply for Paged<T> {
    type Value = Page<T>;

    fn respond(page: Page<T>) -> Response {
        axum::Json(page).into_response()
    }

    fn describe(entry: &mut Entry, description: &str, _: &[&str]) {
        let schema = entry.refer_to_page::<T>();
        entry.add_reply(StatusCode::OK, description, vec![(JSON, schema)]);
    }
}

impl<T: Serialize + ToSchema> Reply for List<T> {
    type Value = Vec<T>;

    fn respond(items: Vec<T>) -> Response {
        Paged::respond(Page::whole(items))
    }

    fn describe(entry: &mut Entry, description: &str, _: &[&str]) {
        Paged::<T>::describe(entry, description, &[]);
    }
}

impl Reply for NoContent {
    type Value = ();

    fn respond((): ()) -> Response {
        StatusCode::NO_CONTENT.into_response()
    }

    fn describe(entry: &mut Entry, description: &str, _: &[&str]) {
        entry.add_reply(StatusCode::NO_CONTENT, description, Vec::new());
    }
}

impl Reply for Download {
    type Value = Response;

    fn respond(response: Response) -> Response {
        response
    }

    fn describe(entry: &mut Entry, description: &str, media_types: &[&str]) {
        let bytes = entry.refer_to::<FileContent>();
        let schema = |media_type: &str| match media_type {
            "text/csv" | "application/jsonl" | "application/x-asciicast" => String::schema(),
            _ => bytes.clone(),
        };
        entry.add_reply(
            StatusCode::OK,
            description,
            media_types.iter().map(|kind| (*kind, schema(kind))).collect(),
        );
    }
}

impl Reply for Option<Download> {
    type Value = Response;

    fn respond(response: Response) -> Response {
        response
    }

    fn describe(entry: &mut Entry, description: &str, media_types: &[&str]) {
        Download::describe(entry, description, media_types);
        NoContent::describe(entry, "There is none", &[]);
    }
}

impl Reply for Socket {
    type Value = Response;

    fn respond(response: Response) -> Response {
        response
    }

    fn describe(entry: &mut Entry, description: &str, _: &[&str]) {
        entry.add_reply(StatusCode::SWITCHING_PROTOCOLS, description, Vec::new());
    }
}
