//! How an endpoint of the REST API is declared.
//!
//! Each stands once, beside its types. The server makes its route and its OpenAPI entry from that, the
//! client its method, and the tests its authorization case:
//!
//! ```text
//! /// Its summary and description in the OpenAPI document
//! create_link(sb: Path<str>, request: Json<CreateLink>) -> Created<Link> {
//!     route: POST "/sandboxes/{sb}/links", tag: links, reply: "The link",
//!     who: Controller, scope: Sharing, by: links.create_link,
//! }
//! ```
//!
//! - The arguments and the reply have the types of this module.
//! - `who` and `scope` are the least that a caller needs. The table of operations enforces them, and a test
//!   checks that the two agree.
//! - `by` is the method of `Control` that takes the same arguments. Where none does, it is `adapter` or
//!   `socket_adapter`, for a function of the endpoint's name in the server's `api/adapters.rs`.
//! - `types` lists the media types of a [`Download`].
//! - `seconds` is how much longer than usual the answer may take.

use std::marker::PhantomData;

/// The segment of the path that has the argument's name.
pub struct Path<T: ?Sized>(PhantomData<T>);
/// The same, passed by value.
pub struct Number<T>(PhantomData<T>);
pub struct Query<T>(PhantomData<T>);
/// `wait_seconds` in the query.
pub struct Wait;
/// The header `Idempotency-Key`.
pub struct IdempotencyKey;
/// A body, or a reply with the status 200.
pub struct Json<T>(PhantomData<T>);
/// A body that no error may repeat.
pub struct SecretJson<T>(PhantomData<T>);
/// A body of bytes, streamed.
pub struct Upload;

/// JSON with the status 201.
pub struct Created<T>(PhantomData<T>);
/// A collection that the server sends as one page.
pub struct List<T>(PhantomData<T>);
/// One page of a collection.
pub struct Paged<T>(PhantomData<T>);
pub struct NoContent;
/// Bytes, streamed. In an `Option`, there may be no content instead.
pub struct Download;
pub struct Socket;

/// Calls the macro `$declare` with the declarations of each subject.
#[macro_export]
macro_rules! endpoints {
    ($declare:ident) => {
        $crate::account_endpoints!($declare);
        $crate::agent_endpoints!($declare);
        $crate::checkpoint_endpoints!($declare);
        $crate::coding_agent_endpoints!($declare);
        $crate::computer_endpoints!($declare);
        $crate::diff_endpoints!($declare);
        $crate::egress_endpoints!($declare);
        $crate::event_endpoints!($declare);
        $crate::exec_endpoints!($declare);
        $crate::file_endpoints!($declare);
        $crate::image_endpoints!($declare);
        $crate::link_endpoints!($declare);
        $crate::port_endpoints!($declare);
        $crate::recording_endpoints!($declare);
        $crate::runtime_endpoints!($declare);
        $crate::sandbox_endpoints!($declare);
        $crate::server_endpoints!($declare);
        $crate::service_endpoints!($declare);
        $crate::stats_endpoints!($declare);
        $crate::storage_endpoints!($declare);
        $crate::takeover_endpoints!($declare);
        $crate::team_endpoints!($declare);
        $crate::terminal_endpoints!($declare);
        $crate::tunnel_endpoints!($declare);
        $crate::usage_endpoints!($declare);
        $crate::vault_endpoints!($declare);
        $crate::workspace_endpoints!($declare);
    };
}
