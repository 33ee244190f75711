//! Many tools on neva: `peer-neva-many http PORT COUNT`.

use serde_json::Value;

#[tokio::main]
async fn main() -> peers::Outcome {
    let mut app = peers::neva_app();
    for collection in peers::collections() {
        let run = move |query: String, limit: u32, exact: bool| async move {
            collection.search(&query, limit, exact)
        };
        app.map_tool(collection.name(), run)
            .with_description(&collection.description())
            .with_input_schema(|_| Value::Object(collection.schema()).into())
            .with_arg_names(["query", "limit", "exact"]);
    }
    peers::serve_neva(app).await
}
