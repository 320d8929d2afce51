//! The addresses of servers, read as people type them.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use reqwest::Url;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::net::SetupError;

/// The port of a coordinator, for an address that has neither a scheme nor a port.
const DEFAULT_PORT: u16 = 7400;

/// A server's base URL, with a scheme and with no trailing slash. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Endpoint(Arc<str>);

impl Endpoint {
    /// Reads one address. With no scheme it is `https` if `tls` is set, and else `http`.
    pub fn parse(text: &str, tls: bool) -> Result<Self, SetupError> {
        let text = text.trim().trim_matches(['"', '\'']);
        if text.contains(['@', '?', '#']) {
            // Not quoted, since these parts are where people put passwords.
            return Err(SetupError(
                "an endpoint takes no user, password, query or fragment; give a token separately"
                    .into(),
            ));
        }
        let bad = |cause: &dyn fmt::Display| {
            SetupError(format!(
                "{text:?} is not an endpoint: {cause}; write it like http://127.0.0.1:7400"
            ))
        };
        let full = if text.contains("://") {
            text.to_owned()
        } else {
            let scheme = if tls { "https" } else { "http" };
            let (host, path) = text.split_at(text.find('/').unwrap_or(text.len()));
            if host.ends_with(':') {
                return Err(bad(&"a port or `//` must follow the colon"));
            } else if host.contains(':') && !host.ends_with(']') {
                format!("{scheme}://{text}")
            } else {
                format!("{scheme}://{host}:{DEFAULT_PORT}{path}")
            }
        };
        let url = Url::parse(&full).map_err(|error| bad(&error))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(bad(&"the scheme must be http or https"));
        }
        Ok(Self(url.as_str().trim_end_matches('/').into()))
    }

    /// Reads a list whose items may each hold several addresses, between commas or spaces.
    /// Repeats are dropped, and an empty list is an error.
    pub fn parse_list(
        items: impl IntoIterator<Item = impl AsRef<str>>,
        tls: bool,
    ) -> Result<Vec<Self>, SetupError> {
        let mut list = Vec::new();
        for item in items {
            let parts = item.as_ref().split(|c: char| c == ',' || c == ';' || c.is_whitespace());
            for part in parts.filter(|part| !part.is_empty()) {
                let endpoint = Self::parse(part, tls)?;
                if !list.contains(&endpoint) {
                    list.push(endpoint);
                }
            }
        }
        if list.is_empty() {
            return Err(SetupError("no endpoint is given; name one like 127.0.0.1:7400".into()));
        }
        Ok(list)
    }

    /// The URL of `path`, which may carry a query.
    pub fn url(&self, path: &str) -> String {
        [&self.0, "/", path.trim_start_matches('/')].concat()
    }

    /// Whether the scheme is `https`.
    pub(super) fn is_tls(&self) -> bool {
        self.0.starts_with("https:")
    }

    /// The base URL.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Endpoint {
    type Err = SetupError;
    fn from_str(text: &str) -> Result<Self, SetupError> {
        Self::parse(text, false)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Serialize for Endpoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Endpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
