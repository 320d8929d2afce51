//! Holds a real sidecar to its OpenAPI document.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use flakelease_agent::sidecar::{Options, Sidecar};
use flakelease_agent::testing::FakeLease;
use flakelease_agent::{Layout, SystemClock};
use flakelease_common::net::client::{Credentials, Endpoint, HttpClient, RequestBuilder, call};
use serde_json::{Value, json};

const ADMIN: &str = "an-admin-token-for-this-test";

struct Running {
    lease: FakeLease,
    endpoint: Endpoint,
    http: HttpClient,
    document: Value,
}

impl Running {
    async fn start() -> Self {
        let tokens = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&tokens, format!("admin {ADMIN}\n")).unwrap();
        let mut options = Options::default();
        options.listen = Some(([127, 0, 0, 1], 0).into());
        options.tokens_file = Some(tokens.path().into());
        let sidecar = Sidecar::bind(&options).unwrap();
        let endpoint = sidecar.local_addr().unwrap().to_string().parse().unwrap();
        let lease = FakeLease::new(Layout::TWITTER, SystemClock);
        tokio::spawn(sidecar.serve(lease.agent(), async move {
            let _kept = tokens;
            std::future::pending().await
        }));
        let http = HttpClient::new(&Credentials::default()).unwrap();
        let mut running = Self { lease, endpoint, http, document: Value::Null };
        running.document = call(running.request("get", "/openapi.json")).await.unwrap();
        running
    }

    fn request(&self, method: &str, target: &str) -> RequestBuilder {
        let method = method.to_uppercase().parse().unwrap();
        self.http.request(method, &self.endpoint, target, Duration::from_secs(60))
    }

    /// Checks that the answer to `request` is one that `operation` lists, and gives its status.
    async fn check(&self, operation: &Value, request: RequestBuilder) -> u16 {
        let answer = request.send().await.unwrap();
        let (status, url) = (answer.status().as_u16(), answer.url().clone());
        let responses = &operation["responses"];
        let listed = responses.get(status.to_string());
        let listed = listed.unwrap_or(&responses[format!("{}XX", status / 100)]);
        let media = answer.headers()["content-type"].to_str().unwrap().split(';').next().unwrap();
        let (schema, is_json) = (&listed["content"][media]["schema"], media == "application/json");
        assert!(schema.is_object(), "{url}: {status} with {media} is not in the document");
        let text = answer.text().await.unwrap();
        let body = if is_json { serde_json::from_str(&text).unwrap() } else { json!(text) };
        assert!(self.fits(&body, schema), "{url}: {body} does not fit {schema}");
        status
    }

    /// Stricter than JSON Schema: a field that the schema lacks does not fit.
    fn fits(&self, value: &Value, schema: &Value) -> bool {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.fits(value, self.document.pointer(&reference[1..]).unwrap());
        }
        let has = |list: &Value, item: &Value| list.as_array().is_some_and(|it| it.contains(item));
        let (kind, parts_fit) = match value {
            Value::Null => ("null", true),
            Value::Bool(_) => ("boolean", true),
            Value::Number(number) => ("integer", number.is_u64()),
            Value::String(_) => ("string", schema["enum"].is_null() || has(&schema["enum"], value)),
            Value::Array(all) => ("array", all.iter().all(|it| self.fits(it, &schema["items"]))),
            Value::Object(_) if schema["properties"].is_null() => ("object", true),
            Value::Object(fields) => {
                let mut required = schema["required"].as_array().unwrap().iter();
                let known =
                    fields.iter().all(|(key, it)| self.fits(it, &schema["properties"][key]));
                ("object", known && required.all(|key| fields.contains_key(key.as_str().unwrap())))
            }
        };
        parts_fit && (schema["type"] == kind || has(&schema["type"], &json!(kind)))
    }
}

#[tokio::test]
async fn the_document_has_each_route_and_method_and_says_which_need_a_token() {
    let sidecar = Running::start().await;
    let paths = sidecar.document["paths"].as_object().unwrap();
    assert_eq!(
        paths.keys().map(String::as_str).collect::<BTreeSet<_>>(),
        ["/livez", "/metrics", "/openapi.json", "/readyz", "/v1/counters/{name}", "/v1/ids"].into()
    );
    let mut names = BTreeSet::new();
    for (path, item) in paths {
        for method in ["get", "post", "put", "patch", "delete"] {
            let request = || sidecar.request(method, &path.replace("{name}", "invoices"));
            let Some(operation) = item.get(method) else {
                assert_eq!(request().send().await.unwrap().status(), 405, "{method} {path}");
                continue;
            };
            assert!(names.insert(operation["operationId"].as_str().unwrap()), "{method} {path}");
            assert_eq!(sidecar.check(operation, request().bearer_auth(ADMIN)).await, 200);
            let with_no_token = if operation["security"] == json!([{}]) { 200 } else { 401 };
            assert_eq!(sidecar.check(operation, request()).await, with_no_token, "{path}");
        }
    }
}

#[tokio::test]
async fn each_parameter_is_as_documented_and_each_answer_fits() {
    let sidecar = Running::start().await;
    let get = async |path: &str, target: &str| {
        let mut statuses = Vec::new();
        for accept in ["application/json", "text/plain"] {
            let request = sidecar.request("get", target).header("accept", accept);
            let operation = &sidecar.document["paths"][path]["get"];
            statuses.push(sidecar.check(operation, request.bearer_auth(ADMIN)).await);
        }
        assert_eq!(statuses[0], statuses[1], "{target}");
        statuses[0]
    };
    let (ids, counter) = ("/v1/ids", "/v1/counters/{name}");
    let parameters = |path: &str| {
        let list = sidecar.document["paths"][path]["get"]["parameters"].as_array().unwrap();
        list.iter().map(|it| (it["name"].as_str().unwrap(), &it["schema"])).collect::<Vec<_>>()
    };
    let [("count", count), ("kind", kind)] = parameters(ids)[..] else { panic!() };
    let [("name", _), ("count", values)] = parameters(counter)[..] else { panic!() };

    assert_eq!(kind["enum"], json!(["snowflake", "uuid7", "ulid"]));
    for kind in kind["enum"].as_array().unwrap() {
        assert_eq!(get(ids, &format!("{ids}?kind={}", kind.as_str().unwrap())).await, 200);
    }
    for (path, target, schema) in [(ids, ids, count), (counter, "/v1/counters/a", values)] {
        let [least, most] = ["minimum", "maximum"].map(|key| schema[key].as_u64().unwrap());
        for (count, status) in [(least - 1, 400), (least, 200), (most, 200), (most + 1, 400)] {
            assert_eq!(get(path, &format!("{target}?count={count}")).await, status);
        }
    }

    sidecar.lease.delete_counter("gone");
    sidecar.lease.set_counter("short", 1..=1);
    assert_eq!(get(counter, "/v1/counters/gone").await, 404);
    assert_eq!(get(counter, "/v1/counters/short?count=2").await, 409);
    sidecar.lease.set_counters_available(false);
    sidecar.lease.revoke();
    for (path, target) in [(ids, ids), (counter, "/v1/counters/b"), ("/readyz", "/readyz")] {
        assert_eq!(get(path, target).await, 503);
    }
}

#[tokio::test]
#[ignore = "needs schemathesis"]
async fn no_generated_request_gets_an_answer_that_the_document_lacks() {
    let (sidecar, folder) = (Running::start().await, tempfile::tempdir().unwrap());
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,\
                  response_schema_conformance";
    let mut run = Command::new("schemathesis");
    run.current_dir(&folder).args(["run", &sidecar.endpoint.url("/openapi.json")]);
    run.args(["--header", &format!("Authorization: Bearer {ADMIN}"), "--checks", checks]);
    run.args(["--max-examples", "10", "--seed", "1", "--phases", "examples,coverage,fuzzing"]);
    let output = tokio::task::spawn_blocking(move || run.output()).await.unwrap();
    let output = output.expect("schemathesis on the path");
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("passed"), "{report}");
    println!("{report}");
}
