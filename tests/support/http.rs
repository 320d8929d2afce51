//! Plain HTTP requests, for what the command line does not send.

use std::sync::LazyLock;

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use super::TIME_LIMIT;

/// A server's answer. A server that cannot be reached gives status 0.
#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// The body as JSON, or as one string if it is not JSON.
    pub body: Value,
}

impl Answer {
    pub fn to(request: RequestBuilder) -> Self {
        match request.send().and_then(|answer| Ok((answer.status().as_u16(), answer.text()?))) {
            Ok((status, text)) => {
                Self { status, body: serde_json::from_str(&text).unwrap_or(Value::String(text)) }
            }
            Err(error) => Self { status: 0, body: format!("{error:?}").into() },
        }
    }

    /// Demands success, and returns the body.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "{self:?}");
        self.body
    }

    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The error's code, or nothing if this is no error of ours.
    pub fn code(&self) -> &str {
        self.body["error"]["code"].as_str().unwrap_or_default()
    }
}

/// A client that uses no proxy, trusts no CA, and keeps no connection to a server that may restart.
pub fn http() -> &'static Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        #[allow(deprecated, reason = "ring is the provider that the product is built with")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
        client.timeout(TIME_LIMIT).build().unwrap()
    });
    &CLIENT
}

/// Sends `body` as JSON, or no body if it is null.
pub fn request(method: &str, url: &str, body: Value) -> Answer {
    let request = http().request(method.parse().unwrap(), url);
    Answer::to(if body.is_null() { request } else { request.json(&body) })
}
