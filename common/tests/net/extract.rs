use axum::Router;
use axum::routing::post;
use flakelease_common::net::client::{CallError, Method, call};
use flakelease_common::net::server::{Json, MAX_BODY_BYTES, Options, Path, Query, with_fallbacks};
use flakelease_common::protocol::{Acquire, ErrorCode};

use crate::support::{TIME_LIMIT, open, plain, rest, start};

const TOKEN: &str = "000102030405060708090a0b0c0d0e0f";

#[derive(serde::Deserialize)]
struct Page {
    limit: Option<u8>,
}

fn router() -> Router {
    let handler = async |_: Path<u8>, page: Query<Page>, body: Json<Acquire>| {
        Json((page.0.limit, body.0.workers))
    };
    with_fallbacks(Router::new().route("/{n}", post(handler)))
}

#[tokio::test]
async fn a_bad_request_gets_a_json_error_that_names_the_field_and_no_token() {
    use ErrorCode::{InvalidRequest, MethodNotAllowed, NotFound, TooLarge};
    let (_, server) = start(router(), Options::default());
    let ask = |method, path, body: String| {
        call::<(u8, u8)>(plain().request(method, &server, path, TIME_LIMIT).body(body))
    };
    let with = |more: &str| format!("\u{feff}{{\"token\":\"{TOKEN}\",\"now_ms\":1,{more}}}");
    assert_eq!(ask(Method::POST, "/1?limit=2", with(r#""workers":3"#)).await, Ok((2, 3)));
    for (method, path, body, code, named) in [
        (Method::POST, "/1", with(&format!(r#""workers":"{TOKEN}""#)), InvalidRequest, "workers"),
        (Method::POST, "/1", with(&format!(r#""{TOKEN}":1"#)), InvalidRequest, "unknown field"),
        (Method::POST, "/1", with(""), InvalidRequest, "not valid JSON"),
        (Method::POST, "/1", format!(r#"["{TOKEN}",1]"#), InvalidRequest, "object"),
        (Method::POST, "/1", String::new(), InvalidRequest, "token"),
        (Method::POST, "/1?limit=x", String::new(), InvalidRequest, "limit"),
        (Method::POST, "/x", String::new(), InvalidRequest, "`x`"),
        (Method::POST, "/1", " ".repeat(MAX_BODY_BYTES + 1), TooLarge, "65536"),
        (Method::GET, "/1", String::new(), MethodNotAllowed, "GET"),
        (Method::GET, "/1/2", String::new(), NotFound, "route"),
    ] {
        let Err(CallError::Api(error)) = ask(method, path, body).await else { panic!("{named}") };
        assert_eq!(error.code, code, "{error}");
        assert!(error.message.contains(named) && !error.message.contains(TOKEN), "{error}");
    }
}

#[tokio::test]
async fn a_body_of_unstated_length_is_limited_too() {
    let (address, _) = start(router(), Options::default());
    let size = MAX_BODY_BYTES + 1;
    let head = "POST /1 HTTP/1.1\r\nconnection: close\r\ntransfer-encoding: chunked";
    let request = format!("{head}\r\n\r\n{size:x}\r\n{}", " ".repeat(size));
    assert!(rest(open(address, &request).await).await.starts_with("HTTP/1.1 413"));
}

#[tokio::test]
async fn a_client_that_sends_a_huge_body_before_it_reads_still_hears_why() {
    let (address, _) = start(router(), Options::default());
    let size = 16 << 20;
    let request = format!("POST /1 HTTP/1.1\r\ncontent-length: {size}\r\n\r\n{}", " ".repeat(size));
    assert!(rest(open(address, &request).await).await.contains("too_large"));
}
