//! The OpenAPI document, made from the routes and their types.

use std::sync::LazyLock;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use flakelease_common::protocol::ErrorBody;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};

use super::guard::Anyone;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "flakelease coordinator",
        description = "Leases of Snowflake worker IDs, and counters. Any node takes any request. \
                       Times are Unix milliseconds. IDs and counters' values are strings. The \
                       admin role may do everything."
    ),
    components(schemas(ErrorBody)),
    security(("token" = []))
)]
struct Frame;

/// Any route can be refused, or find no quorum.
const ERRORS: [(&str, &str); 2] = [
    ("4XX", "A refusal. Nothing was changed."),
    ("503", "`unavailable`: a change may or may not take effect. `not_yet`: a safety wait."),
];

static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
    let mut api = Frame::openapi().merge_from(super::client_routes().into_openapi());
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", bearer);
    for item in api.paths.paths.values_mut() {
        let operations = [&mut item.get, &mut item.post, &mut item.put, &mut item.delete];
        for operation in operations.into_iter().flatten() {
            for (status, description) in ERRORS {
                let body = Content::new(Some(Ref::from_schema_name("ErrorBody")));
                let response = ResponseBuilder::new().description(description);
                let response = response.content("application/json", body).build();
                operation.responses.responses.insert(status.to_owned(), response.into());
            }
        }
    }
    api.to_pretty_json().expect("the document is plain data")
});

/// Describe this API.
///
/// It needs no token.
#[utoipa::path(get, path = "/openapi.json", tag = "health", operation_id = "openapi", security(()),
    responses((status = OK, description = "This document.", body = Object)))]
pub(super) async fn document(_: Anyone) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}
