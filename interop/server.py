"""A server on the official Python SDK: `python server.py stdio|mcp|sse`."""

import socket
import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("python", log_level="ERROR")


class Person(BaseModel):
    name: str


def ask() -> Elicit[Person]:
    return Elicit("Who?", Person)


@server.tool()
async def echo(text: str, context: Context) -> str:
    await context.report_progress(1)
    return text


@server.tool()
def greet(person: Annotated[Person, Resolve(ask)]) -> str:
    return person.name


def main(transport: str) -> None:
    if transport == "stdio":
        server.run()
        return
    app = server.sse_app() if transport == "sse" else server.streamable_http_app()
    listener = socket.create_server(("127.0.0.1", 0))
    print(
        f"it is serving MCP at http://127.0.0.1:{listener.getsockname()[1]}",
        file=sys.stderr,
    )
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if __name__ == "__main__":
    main(sys.argv[1])
