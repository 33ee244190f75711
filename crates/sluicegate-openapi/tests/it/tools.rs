//! Finding and describing operations, and telling reads from writes.

use crate::support::*;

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
    assert_eq!(
        filtered.client.tools().await.unwrap().assert_read_only().names(),
        ["listIssues", "read_more"]
    );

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

async fn searching(document: Value) -> Served {
    Served::with(document, ResponseTemplate::new(204), |api| api.mode(Mode::Search).writable(true))
        .await
}

fn forge() -> Value {
    let operation =
        |id, summary, tag| json!({ "operationId": id, "summary": summary, "tags": [tag] });
    let taking = |mut operation: Value, properties: Value| {
        operation["requestBody"] = json!({ "content": { "application/json": { "schema": { "properties": properties } } } });
        operation
    };
    let private = json!({ "private": { "type": "boolean" } });
    document(json!({
        "/repos": { "get": operation("listRepos", "List repositories", "repo"), "post": taking(operation("createRepo", "Create a repository", "repo"), private.clone()) },
        "/repos/{id}": { "delete": operation("deleteRepo", "Delete a repository", "repo"), "patch": taking(operation("editRepo", "Edit a repository", "repo"), private) },
        "/hosts/{id}/actions": { "post": taking(operation("act", "Start an action", "host"), json!({ "type": { "enum": ["reboot"] }, "size": { "description": "Gigabytes of memory" } })) },
        "/v1/untagged": { "get": {} },
    }))
}

#[tokio::test]
async fn fields_their_values_and_their_descriptions_are_found() {
    let served = searching(forge()).await;
    for (query, expected) in [
        ("make this repository private", "editRepo"),
        ("make a private repo", "createRepo"),
        ("reboot", "act"),
        ("more memory", "act"),
    ] {
        let found = served.structured("find_operations", json!({ "query": query })).await;
        assert_eq!(found["operations"][0]["name"], expected, "{query}");
    }
}

#[tokio::test]
async fn tags_can_be_browsed_and_a_miss_says_what_there_is() {
    let served = searching(forge()).await;
    let tags = json!({ "repo": 4, "host": 1, "untagged": 1 });
    assert_eq!(served.structured("find_operations", json!({})).await["tags"], tags);
    let page = served
        .structured("find_operations", json!({ "tag": "Repo", "limit": 3, "offset": 3 }))
        .await;
    assert_eq!((&page["total"], page["operations"].as_array().unwrap().len()), (&json!(4), 1));
    let miss = served.structured("find_operations", json!({ "query": "bake bread" })).await;
    assert_eq!((&miss["operations"], &miss["tags"]), (&json!([]), &tags));
    assert_has(miss["note"].as_str().unwrap(), "bake, bread");
}

#[tokio::test]
async fn an_argument_beside_arguments_is_refused() {
    let served = searching(forge()).await;
    for misplaced in ["state", "_fields"] {
        let error = served
            .client
            .expect_error("read", json!({ "name": "listRepos", "arguments": {}, misplaced: ["a"] }))
            .await;
        assert_has(&error, misplaced);
    }
    assert!(served.upstream.received().await.is_empty());
}

#[tokio::test]
async fn a_description_has_all_the_text_the_reply_and_a_way_deeper() {
    let level = |next: usize| {
        let filler = (0..40).map(|n| {
            (format!("f{n}"), json!({ "type": "string", "description": "word ".repeat(30) }))
        });
        let mut properties = Value::from_iter(filler);
        properties["spec"] = json!({ "type": "array", "items": schema_ref(&format!("L{next}")) });
        json!({ "properties": properties })
    };
    let mut document = posting("application/json", json!({ "schema": schema_ref("L0") }));
    document["components"]["schemas"] = (0..9).map(|n| (format!("L{n}"), level(n + 1))).collect();
    document["components"]["schemas"]["L9"] =
        json!({ "properties": { "image": { "type": "string" } } });
    let record = json!({ "properties": { "id": { "readOnly": true }, "title": {}, "user": { "properties": { "login": {} } }, "password": { "writeOnly": true } } });
    let post = &mut document["paths"]["/notes"]["post"];
    post["description"] = json!("Required scope: write\n\nSends the note at once.");
    post["responses"] = json!({ "201": { "content": { "application/json": { "schema": { "type": "array", "items": record } } } } });
    post["parameters"] = ["StartTime", "StartTime<", "StartTime>"]
        .map(|name| parameter("query", name, json!({})))
        .into();

    let served = searching(document.clone()).await;
    let described = served.structured("describe_operation", json!({ "name": "op" })).await;
    assert_eq!(described["description"], "Required scope: write\n\nSends the note at once.");
    assert_eq!(described["reply"], "a list of {id, title, user{login}}");
    for part in ["StartTime_lt", "StartTime_gt", r#"such as [\"id\",\"title\"]"#, "dotted path"] {
        assert_has(&described.to_string(), part);
    }
    let deep = served
        .structured("describe_operation", json!({ "name": "op", "field": (["spec"; 9].join(".")) }))
        .await;
    assert_eq!(deep["schema"]["items"]["properties"], json!({ "image": { "type": "string" } }));
    let user = served
        .structured("describe_operation", json!({ "name": "op", "reply_field": "user" }))
        .await;
    assert!(user["schema"]["properties"]["login"].is_object());
    assert_has(
        &served
            .client
            .expect_error("describe_operation", json!({ "name": "op", "field": "spec.nope" }))
            .await,
        "f39",
    );

    let listed = Served::new(document).await;
    assert_eq!(
        listed.client.tools().await.unwrap().assert_sound().names(),
        ["op", "describe_operation", "read_more"]
    );
    assert_eq!(listed.send(json!({ "StartTime_lt": 1 })).await.url.query(), Some("StartTime%3C=1"));
}

#[tokio::test]
async fn the_operator_says_what_reads_and_what_writes() {
    let operation = |id| json!({ "operationId": id });
    let document = document(json!({
        "/search": { "post": operation("runSearch"), "delete": operation("deleteSearch") },
        "/logout": { "get": operation("logout") },
    }));
    let declare = |api: Api| api.treat_as_read("*search").treat_as_write("/logout");
    let reader = Served::with(document.clone(), ResponseTemplate::new(502), declare).await;
    let tools = reader.client.tools().await.unwrap();
    assert_eq!(tools.assert_read_only().names(), ["runSearch", "read_more"]);
    let failure = reader.client.expect_error("runSearch", json!({})).await;
    assert!(failure.contains("502") && !failure.contains("may have"), "{failure}");

    let writer = Served::with(document.clone(), ResponseTemplate::new(502), |api| {
        declare(api).writable(true).mode(Mode::Search)
    })
    .await;
    assert_has(
        &writer.client.expect_error("read", json!({ "name": "logout" })).await,
        "Use `write`",
    );
    assert_has(&writer.client.expect_error("write", json!({ "name": "logout" })).await, "may have");
    assert_has(
        &api(document).treat_as_read("deleteSearch").build().err().unwrap().to_string(),
        "no POST",
    );
}
