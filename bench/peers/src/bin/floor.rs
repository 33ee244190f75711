//! The least that a server on stdio could cost: a blocking loop that echoes, with no MCP logic.

use serde::Deserialize;
use std::io::{BufRead, Result, Write, stdin, stdout};

#[derive(Deserialize)]
struct Request {
    id: u64,
    params: Params,
}

#[derive(Deserialize)]
struct Params {
    arguments: Arguments,
}

#[derive(Deserialize)]
struct Arguments {
    text: String,
}

fn main() -> Result<()> {
    let (mut input, mut output) = (stdin().lock(), stdout().lock());
    let (mut line, mut reply) = (String::new(), Vec::new());
    while input.read_line(&mut line)? > 0 {
        let Request { id, params } = serde_json::from_str(&line)?;
        write!(
            reply,
            r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":"#
        )?;
        serde_json::to_writer(&mut reply, &params.arguments.text)?;
        reply.extend(b"}]}}\n");
        output.write_all(&reply)?;
        line.clear();
        reply.clear();
    }
    Ok(())
}
