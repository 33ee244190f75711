//! A server of many tools whose schemas are made at run time: `sluicegate-bench-many http PORT COUNT`.

use sluicegate::prelude::*;
use work::Collection;

fn search(collection: Collection) -> Tool {
    let run = move |query: String, limit: u32, exact: bool| async move {
        collection.search(&query, limit, exact)
    };
    Tool::new(collection.name(), run)
        .description(&collection.description())
        .args(["query", "limit", "exact"])
        .input_schema(Value::Object(collection.schema()))
}

#[tokio::main]
async fn main() -> Result {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [_, port, count] = &arguments[..] else {
        return Err(Error::new("usage: sluicegate-bench-many http PORT COUNT"));
    };
    let tools = (0..count.parse()?).map(Collection).map(search);
    tools.fold(Server::new("bench"), Server::tool).serve_http(port).await
}
