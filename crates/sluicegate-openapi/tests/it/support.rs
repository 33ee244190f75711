//! What the tests share.

use proptest::test_runner::{Config, RngSeed};
pub(crate) use sluicegate::prelude::*;
pub(crate) use sluicegate_openapi::{Api, Description, Filter, Mode};
pub(crate) use sluicegate_test::wiremock::{Request, Respond, ResponseTemplate};
pub(crate) use sluicegate_test::{Client, Endpoint, MockUpstream};

pub(crate) async fn connect(server: Server) -> Client {
    Client::in_process(server).connect().await.unwrap()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

pub(crate) struct Served {
    pub(crate) client: Client,
    pub(crate) upstream: MockUpstream,
}

pub(crate) fn document(paths: Value) -> Value {
    json!({ "openapi": "3.0.3", "servers": [{ "url": "/elsewhere" }], "paths": paths })
}

pub(crate) fn parameter(place: &str, name: &str, schema: Value) -> Value {
    json!({ "in": place, "name": name, "schema": schema })
}

pub(crate) fn posting(media: &str, content: Value) -> Value {
    document(
        json!({ "/notes": { "post": { "operationId": "op", "requestBody": { "content": { media: content } } } } }),
    )
}

pub(crate) fn getting(path: &str, parameters: Value) -> Value {
    document(json!({ path: { "get": { "operationId": "op", "parameters": parameters } } }))
}

pub(crate) fn api(document: Value) -> Api {
    Api::new(
        Description::from_value(document).unwrap(),
        &Origin::new("Notes", "https://notes.test").unwrap(),
    )
}

pub(crate) fn read(text: &str) -> Result<Description> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Description::read(&file)
}

impl Served {
    pub(crate) async fn new(document: Value) -> Self {
        Self::with(document, ResponseTemplate::new(204), |api| api.writable(true)).await
    }

    pub(crate) async fn with(
        document: Value,
        reply: impl Respond + 'static,
        adjust: impl FnOnce(Api) -> Api,
    ) -> Self {
        Self::of(Description::from_value(document).unwrap(), reply, adjust).await
    }

    pub(crate) async fn yaml(text: &str) -> Self {
        Self::of(read(text).unwrap(), ResponseTemplate::new(204), |api| api.writable(true)).await
    }

    async fn of(
        description: Description,
        reply: impl Respond + 'static,
        adjust: impl FnOnce(Api) -> Api,
    ) -> Self {
        let upstream = MockUpstream::with(reply).await;
        let origin = Origin::new("Notes", &format!("{}/v2", upstream.url())).unwrap();
        let tools = adjust(Api::new(description, &origin)).build().unwrap();
        let client =
            connect(Server::new("test").writable(true).upstream(origin).merge(tools.group)).await;
        Self { client, upstream }
    }

    /// The error, once it is seen that nothing was sent.
    pub(crate) async fn refusal(&self, arguments: Value) -> String {
        let before = self.upstream.received().await.len();
        let error = self.client.expect_error("op", arguments).await;
        assert_eq!(self.upstream.received().await.len(), before, "{error}");
        error
    }

    pub(crate) async fn body(&self, arguments: Value) -> Value {
        self.send(arguments).await.body_json().unwrap()
    }

    pub(crate) async fn structured(&self, tool: &str, arguments: Value) -> Value {
        let mut result = self.client.call_json(tool, arguments).await.unwrap();
        assert!(result["structuredContent"].is_object(), "{result}");
        result["structuredContent"].take()
    }

    pub(crate) async fn schema(&self) -> Value {
        self.client.tools().await.unwrap().assert_sound().named("op").unwrap()["inputSchema"]
            .clone()
    }

    pub(crate) async fn argument_names(&self) -> Vec<String> {
        let mut names =
            Vec::from_iter(self.schema().await["properties"].as_object().unwrap().keys().cloned());
        names.sort();
        names
    }

    pub(crate) async fn send(&self, arguments: Value) -> Request {
        self.client.expect_text("op", arguments).await;
        self.upstream.received().await.pop().unwrap()
    }
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(8017), failure_persistence: None, ..Config::default() }
}

pub(crate) fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

pub(crate) fn schema_ref(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}
