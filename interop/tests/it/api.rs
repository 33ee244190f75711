//! `sluicegate api` in front of FastAPI, and under an independent validator.

use crate::support::*;

fn python(file: &str) -> Command {
    command("python", &["-B", &format!("{ROOT}/interop/{file}")])
}

#[tokio::test]
async fn no_argument_reaches_an_operation_that_is_excluded_from_fastapi() {
    let port = free_port();
    let _fastapi = Daemon::start(python("api_upstream.py").arg(port.to_string()), port).await;
    let description = format!("http://127.0.0.1:{port}/openapi.json");
    let server = command(
        built("sluicegate"),
        &["api", &description, "--exclude-tag", "payroll", "--writable"],
    );
    let client = Client::spawn(server).connect().await.unwrap();

    // The fault is real: this server does route a `%2F` to the excluded operation.
    let direct = sluicegate::egress::Client::builder().allow_origin(&description).build().unwrap();
    let leaked =
        direct.get(&format!("http://127.0.0.1:{port}/people/x%2Fsalary")).send().await.unwrap();
    assert_has(leaked.text().await.unwrap(), "PAYROLL");

    for name in ["x/salary", "x/salary/", "x\\salary", "x%2Fsalary", "export", "../people/export"] {
        assert_has(
            client.expect_error("person", json!({ "name": name })).await,
            "Invalid arguments",
        );
    }
    for path in ["a/audit", "a/b/audit", "a/audit/", "../people/export"] {
        assert_has(
            client.expect_error("file", json!({ "file_path": path })).await,
            "Invalid arguments",
        );
    }
    assert_has(client.expect_text("person", json!({ "name": "a b?c" })).await, "person a b?c");
    assert_has(
        client.expect_text("file", json!({ "file_path": "a/b/c.txt" })).await,
        "file a/b/c.txt",
    );
    let upload = json!({ "note": "n", "data": { "filename": "a.bin", "base64": "AAH/" } });
    assert_has(client.expect_text("upload", upload).await, "upload n a.bin 0001ff");

    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, direct.get(&description).send().await.unwrap().bytes().await.unwrap())
        .unwrap();
    oracle(saved.path()).await;
}

async fn oracle(description: &std::path::Path) {
    let mut oracle = python("api_oracle.py");
    oracle.args(["--rounds", "20"]).arg(built("sluicegate")).arg(description);
    let report = output(oracle).await;
    assert!(report.contains("100.00% match") && !report.contains("no valid arguments"), "{report}");
}

/// Every style in every place, and each kind of body, with values that a seed makes.
#[tokio::test]
async fn generated_requests_match_their_arguments_and_their_description() {
    let [text, number] = ["string", "number"].map(|kind| json!({ "type": kind }));
    let list = json!({ "type": "array", "items": { "type": "integer", "format": "int64" } });
    let record = json!({ "type": "object", "required": ["x"], "properties": { "x": text, "y": { "type": "boolean" } } });
    let mut paths = json!({});
    for (place, style, explode, schemas) in [
        ("path", "simple", false, vec![&text, &number, &list]),
        ("path", "label", true, vec![&text, &list]),
        ("path", "matrix", true, vec![&text, &list]),
        ("query", "form", true, vec![&text, &number, &list]),
        ("query", "form", false, vec![&list]),
        ("query", "spaceDelimited", false, vec![&list]),
        ("query", "pipeDelimited", false, vec![&list]),
        ("query", "deepObject", true, vec![&record]),
        ("header", "simple", false, vec![&text, &number, &list]),
        ("cookie", "form", true, vec![&text, &number]),
    ] {
        for (index, schema) in schemas.into_iter().enumerate() {
            let parameter = json!({ "in": place, "name": "v", "required": true, "style": style, "explode": explode, "schema": schema });
            let path = format!(
                "/{place}-{style}-{explode}-{index}{}",
                if place == "path" { "/{v}" } else { "" }
            );
            paths[path] = json!({ "get": { "parameters": [parameter] } });
        }
    }
    let nested = json!({ "$ref": "#/components/schemas/Nested" });
    let file = json!({ "type": "string", "format": "binary" });
    let fields = |properties: Value| json!({ "type": "object", "required": ["t"], "properties": properties });
    for (index, (media_type, schema)) in [
        ("application/json", nested.clone()),
        ("application/json", json!({ "type": "array", "items": nested })),
        ("application/x-www-form-urlencoded", fields(json!({ "t": text, "n": number, "l": list }))),
        ("multipart/form-data", fields(json!({ "t": text, "f": file }))),
        ("application/octet-stream", file),
        ("text/plain", text.clone()),
    ]
    .into_iter()
    .enumerate()
    {
        let body = json!({ "required": true, "content": { media_type: { "schema": schema } } });
        paths[format!("/body-{index}")] = json!({ "post": { "requestBody": body } });
    }
    let nullable = json!({ "type": "number", "nullable": true });
    let nested = fields(
        json!({ "t": text, "n": nullable, "u": { "anyOf": [list, record] }, "more": nested }),
    );
    let description = json!({ "openapi": "3.0.3", "paths": paths, "components": { "schemas": { "Nested": nested } } });
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, description.to_string()).unwrap();
    oracle(saved.path()).await;
}
