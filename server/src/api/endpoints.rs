//! Turns each declaration into a route and its entry in the OpenAPI document.

use axum::{
    extract::{FromRequestParts, State},
    routing::{MethodFilter, on},
};
use pols_api::{
    endpoint::{
        Created, Download, IdempotencyKey, Json, List, NoContent, Number, Paged, Path, Query, SecretJson,
        Socket, Upload, Wait,
    },
    *,
};
use pols_control::{ClientAddress, Control};

use super::{
    Routes, adapters,
    extract::{Caller, Upgrade},
    inputs::{Incoming, Input},
    openapi::Entry,
    replies::Reply,
};
use crate::problem::{Refusal, Result};

macro_rules! caller {
    (Anyone, $control:ident, $request:ident) => {
        $request
            .head
            .extensions
            .remove::<ClientAddress>()
            .ok_or_else(|| Refusal::invalid("The request has no address."))?
    };
    ($who:ident, $control:ident, $request:ident) => {
        Caller::from_request_parts(&mut $request.head, &$control).await?.1
    };
}

/// `Control` borrows names and keys.
macro_rules! pass {
    (Path $value:ident) => {
        &$value
    };
    (IdempotencyKey $value:ident) => {
        $value.as_deref()
    };
    ($kind:ident $value:ident) => {
        $value
    };
}

macro_rules! serve {
    ([adapter] $name:ident, $control:ident, $request:ident, $($argument:expr),*) => {
        adapters::$name(&$control, $($argument),*)
    };
    ([socket_adapter] $name:ident, $control:ident, $request:ident, $($argument:expr),*) => {
        adapters::$name(Upgrade::from_request_parts(&mut $request.head, &()).await?.0, &$control, $($argument),*)
    };
    ([$service:ident $method:ident] $name:ident, $control:ident, $request:ident, $($argument:expr),*) => {
        $control.$service.$method($($argument),*)
    };
}

pub fn routes() -> Routes {
    let mut routes = Vec::new();
    macro_rules! add_routes {
        ($(
            $(#[doc = $doc:literal])*
            $name:ident($($argument:ident: $kind:ident $(<$of:ty>)?),*) -> $reply:ty {
                route: $method:ident $path:literal, tag: $tag:ident, reply: $description:literal,
                who: $who:ident, scope: $scope:ident, by: $($by:ident).+,
                $(types: $types:expr,)? $(seconds: $seconds:expr,)?
            }
        )*) => {$(
            let mut entry = Entry::new(stringify!($name), stringify!($tag), &[$($doc),*]);
            entry.needs_key(stringify!($who) != "Anyone");
            $(<$kind $(<$of>)? as Input>::describe(&mut entry);)*
            <$reply as Reply>::describe(&mut entry, $description, &<[&[&str]]>::concat(&[$(&$types)?]));

            let handler = async |State(control): State<Control>, mut request: Incoming| {
                let caller = caller!($who, control, request);
                $(let $argument = <$kind $(<$of>)? as Input>::read(stringify!($argument), &mut request).await?;)*
                let answer = serve!([$($by)+] $name, control, request, &caller $(, pass!($kind $argument))*).await?;
                Result::<_>::Ok(<$reply as Reply>::respond(answer))
            };
            routes.push(entry.into_route(stringify!($method), $path, on(MethodFilter::$method, handler)));
        )*};
    }
    pols_api::endpoints!(add_routes);
    routes.into_iter().fold(Routes::new(), Routes::routes)
}
