//! Tools from API descriptions, judged by what the upstream receives.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod bodies;
mod hostile;
mod parameters;

use sluicegate::prelude::*;
use sluicegate_openapi::{Api, Description, Filter, Mode};
use sluicegate_test::wiremock::{Request, ResponseTemplate};
use sluicegate_test::{Client, MockUpstream};

async fn connect(server: Server) -> Client {
    Client::in_process(server).connect().await.unwrap()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

struct Served {
    client: Client,
    upstream: MockUpstream,
}

fn document(paths: Value) -> Value {
    json!({ "openapi": "3.0.3", "servers": [{ "url": "/elsewhere" }], "paths": paths })
}

fn parameter(place: &str, name: &str, schema: Value) -> Value {
    json!({ "in": place, "name": name, "schema": schema })
}

fn posting(media: &str, content: Value) -> Value {
    document(
        json!({ "/notes": { "post": { "operationId": "op", "requestBody": { "content": { media: content } } } } }),
    )
}

fn getting(path: &str, parameters: Value) -> Value {
    document(json!({ path: { "get": { "operationId": "op", "parameters": parameters } } }))
}

fn api(document: Value) -> Api {
    Api::new(
        Description::from_value(document).unwrap(),
        &Origin::new("Notes", "https://notes.test").unwrap(),
    )
}

fn read(text: &str) -> Result<Description> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Description::read(&file)
}

impl Served {
    async fn new(document: Value) -> Self {
        Self::with(document, ResponseTemplate::new(204), |api| api.writable(true)).await
    }

    async fn with(
        document: Value,
        reply: ResponseTemplate,
        adjust: impl FnOnce(Api) -> Api,
    ) -> Self {
        let upstream = MockUpstream::with(reply).await;
        let origin = Origin::new("Notes", &format!("{}/v2", upstream.url())).unwrap();
        let tools =
            adjust(Api::new(Description::from_value(document).unwrap(), &origin)).build().unwrap();
        Self {
            client: connect(Server::new("test").writable(true).upstream(origin).merge(tools.group))
                .await,
            upstream,
        }
    }

    async fn schema(&self) -> Value {
        self.client.tools().await.unwrap().assert_sound().named("op").unwrap()["inputSchema"]
            .clone()
    }

    async fn argument_names(&self) -> Vec<String> {
        let mut names =
            Vec::from_iter(self.schema().await["properties"].as_object().unwrap().keys().cloned());
        names.sort();
        names
    }

    async fn send(&self, arguments: Value) -> Request {
        self.client.expect_text("op", arguments).await;
        self.upstream.received().await.pop().unwrap()
    }
}

#[tokio::test]
async fn path_arguments_stay_inside_their_operation() {
    let string = json!({ "type": "string" });
    let notes =
        Served::new(getting("/notes/{id}", json!([parameter("path", "id", string.clone())]))).await;
    for id in ["..", ".", "", "a/../b"] {
        notes.client.expect_error("op", json!({ "id": id })).await;
    }
    assert!(notes.upstream.received().await.is_empty());
    assert_eq!(notes.send(json!({ "id": "a/b?c" })).await.url.path(), "/v2/notes/a%2Fb%3Fc");
    let files = Served::new(getting(
        "/contents/{filepath}",
        json!([parameter("path", "filepath", string)]),
    ))
    .await;
    assert_eq!(
        files.send(json!({ "filepath": "docs/a.md" })).await.url.path(),
        "/v2/contents/docs/a.md"
    );
}

#[tokio::test]
async fn styles_and_odd_names_reach_the_wire_and_bad_arguments_do_not() {
    let integers = json!({ "type": "array", "items": { "type": "integer" } });
    let served = Served::new(getting("/notes", json!([
        { "in": "query", "name": "f", "style": "deepObject", "schema": { "type": "object" } },
        { "in": "query", "name": "ids", "explode": false, "schema": integers },
        { "in": "query", "name": "sort", "required": true, "schema": { "type": "string", "enum": ["up"], "nullable": false } },
        parameter("query", "each", integers.clone()),
        parameter("query", "page[size]", json!({ "type": "integer", "minimum": 0, "exclusiveMinimum": true })),
        parameter("query", "absent", json!({ "type": "string" })),
        parameter("header", "X-Mode", json!({ "type": "string" })),
    ])))
    .await;
    served.client.tools().await.unwrap().assert_sound();
    let bad = [
        (json!({}), "sort"),
        (json!({ "sort": "down" }), "sort"),
        (json!({ "sort": "up", "ids": ["x"] }), "ids"),
        (json!({ "sort": "up", "page_size": 0 }), "page_size"),
    ];
    for (arguments, field) in bad {
        assert_has(&served.client.expect_error("op", arguments).await, field);
    }
    assert!(served.upstream.received().await.is_empty());
    let sent = served.send(json!({ "f": { "a": 1 }, "ids": [1, 2], "sort": "up", "each": [3, 4], "page_size": 5, "X-Mode": "m" })).await;
    let mut pairs =
        Vec::from_iter(sent.url.query_pairs().map(|(name, value)| format!("{name}={value}")));
    pairs.sort();
    assert_eq!(pairs, ["each=3", "each=4", "f[a]=1", "ids=1,2", "page[size]=5", "sort=up"]);
    assert_eq!(sent.headers["x-mode"], "m");
}

#[tokio::test]
async fn same_named_values_keep_their_places() {
    let (string, body) = (
        json!({ "type": "string" }),
        |schema| json!({ "content": { "application/json": { "schema": schema } } }),
    );
    let put = json!({ "operationId": "op", "parameters": [parameter("path", "id", string.clone())], "requestBody": body(json!({ "type": "object", "properties": { "id": string } })) });
    let sent = Served::new(document(json!({ "/notes/{id}": { "put": put } })))
        .await
        .send(json!({ "id": "1", "body_id": "2" }))
        .await;
    assert_eq!(
        (sent.url.path(), sent.body_json::<Value>().unwrap()),
        ("/v2/notes/1", json!({ "id": "2" }))
    );

    let post = json!({ "operationId": "op", "parameters": [parameter("query", "body", string.clone())], "requestBody": body(json!({ "type": "array", "items": string })) });
    let sent = Served::new(document(json!({ "/notes": { "post": post } })))
        .await
        .send(json!({ "body": "q", "request_body": ["a"] }))
        .await;
    assert_eq!((sent.url.query(), &sent.body[..]), (Some("body=q"), &br#"["a"]"#[..]));
}

#[tokio::test]
async fn forms_and_uploads_are_sent_as_curl_would() {
    let schema = json!({ "type": "object", "properties": { "metadata": { "type": "object" } } });
    let form = posting(
        "application/x-www-form-urlencoded",
        json!({ "schema": schema, "encoding": { "metadata": { "style": "deepObject" } } }),
    );
    let sent = Served::new(form).await.send(json!({ "metadata": { "k": "v" } })).await;
    assert_eq!(String::from_utf8_lossy(&sent.body), "metadata%5Bk%5D=v");

    let (binary, file) = (
        json!({ "type": "string", "format": "binary" }),
        json!({ "base64": "AAH/", "filename": "a.bin" }),
    );
    let sent = Served::new(posting("application/octet-stream", json!({ "schema": binary })))
        .await
        .send(json!({ "body": file }))
        .await;
    assert_eq!(sent.body, [0, 1, 255]);
    let multipart = posting(
        "multipart/form-data",
        json!({ "schema": { "type": "object", "properties": { "file": binary } } }),
    );
    let sent = Served::new(multipart).await.send(json!({ "file": file })).await;
    let part = "name=\"file\"; filename=\"a.bin\"\r\nContent-Type: application/octet-stream\r\n\r\n\0\x01\u{fffd}\r\n--";
    assert_has(&String::from_utf8_lossy(&sent.body), part);
}

#[tokio::test]
async fn cycles_blow_ups_and_long_names_stay_small() {
    let refer = |name: String| json!({ "$ref": format!("#/components/schemas/{name}") });
    let mut schemas = json!({ "L20": { "type": "object", "properties": { "kids": { "type": "array", "items": refer("L20".into()) } } } });
    for level in 0..20 {
        let next = refer(format!("L{}", level + 1));
        schemas[format!("L{level}")] =
            json!({ "type": "object", "properties": { "a": next, "b": next } });
    }
    let operation = |end: &str| json!({ "post": { "operationId": "x".repeat(60) + end, "requestBody": { "content": { "application/json": { "schema": refer("L0".into()) } } } } });
    let mut document = document(json!({ "/a": operation("a"), "/b": operation("b") }));
    document["components"] = json!({ "schemas": schemas });
    let tools = Served::new(document).await.client.tools().await.unwrap();
    assert_eq!(tools.assert_sound().assert_smaller_than(30_000).len(), 2);
    assert!(tools.names().iter().all(|name| name.len() <= 48));
}

#[test]
fn odd_documents_load_and_references_stay_beside_them() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("api")).unwrap();
    let save = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), format!("\u{feff}{}", text.replace('\n', "\r\n")))
            .unwrap()
    };
    save("outside.yaml", "{ in: query, name: a, type: string }");
    save("api/beside.yaml", "{ in: query, name: a, type: string, enum: [] }");
    let operation = |path, file| {
        format!(
            "  /{path}:\n    get:\n      parameters: [{{ $ref: '{file}' }}]\n      responses:\n        200: {{ description: fine }}\n"
        )
    };
    save(
        "api/MAIN.YAML",
        &format!(
            "swagger: 2.0\npaths:\n{}{}",
            operation("a", "beside.yaml"),
            operation("b", "../outside.yaml")
        ),
    );
    let origin = Origin::new("Notes", "https://notes.test").unwrap();
    let tools = Api::new(Description::read(folder.path().join("api/MAIN.YAML")).unwrap(), &origin)
        .build()
        .unwrap();
    assert_eq!((tools.served, tools.skipped.len()), (1, 1), "{:?}", tools.skipped);
    assert_has(&tools.skipped[0], "outside.yaml");
}

#[tokio::test]
async fn large_replies_are_cut_to_valid_json_with_their_hints() {
    let rows = Vec::from_iter((0..20_000).map(|id| json!({ "id": id, "note": "é".repeat(20) })));
    let reply = ResponseTemplate::new(200)
        .set_body_json(rows)
        .insert_header("x-total-count", "90000")
        .insert_header("link", "</v2/notes?page=2>; rel=\"next\"");
    let served = Served::with(getting("/notes", json!([])), reply, |api| api).await;
    let rows = |said: &str| {
        said.lines().find(|line| line.starts_with("[{")).unwrap().parse::<Value>().unwrap()
    };
    let said = served.client.expect_text("op", json!({})).await;
    assert!(said.chars().count() <= 40_000);
    ["90000", "page=2", "_fields", "<untrusted-api-result"]
        .iter()
        .for_each(|hint| assert_has(&said, hint));
    assert_eq!(rows(&said)[1]["id"], 1);
    assert_eq!(
        rows(&served.client.expect_text("op", json!({ "_fields": ["id"] })).await)[1],
        json!({ "id": 1 })
    );
}

#[tokio::test]
async fn search_finds_plain_words_and_read_never_writes() {
    let operation = |id, summary| json!({ "operationId": id, "summary": summary });
    let document = document(json!({
        "/issues": { "get": operation("listIssues", "List issues"), "post": operation("createIssue", "Create an issue") },
        "/users": { "get": operation("listUsers", "List users"), "post": operation("createUser", "Create a user") },
    }));
    let serve = async |adjust: fn(Api) -> Api| {
        Served::with(document.clone(), ResponseTemplate::new(204), adjust).await
    };
    let filtered = serve(|api| api.except(Filter::Path("/users".into()))).await;
    assert_eq!(filtered.client.tools().await.unwrap().assert_read_only().names(), ["listIssues"]);

    let reader = serve(|api| api.mode(Mode::Search)).await.client;
    assert_has(&reader.expect_error("read", json!({ "name": "createIssue" })).await, "writable");

    let Served { client, upstream } = serve(|api| api.mode(Mode::Search).writable(true)).await;
    let found = client
        .call_json("find_operations", json!({ "query": "adding a new issue" }))
        .await
        .unwrap();
    assert_eq!(
        found["structuredContent"]["operations"][0],
        json!({ "name": "createIssue", "method": "POST", "path": "/issues", "summary": "Create an issue" })
    );
    assert_has(&client.expect_error("read", json!({ "name": "createIssue" })).await, "write");
    assert!(upstream.received().await.is_empty());
    client.expect_text("write", json!({ "name": "createIssue" })).await;
    assert_eq!(upstream.received().await[0].method, "POST");
}
