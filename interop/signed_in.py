"""The official Python client, with no registration and no token.

Usage: python signed_in.py URL ERA, with the same lines in and out as signed_in.ts.
"""

import asyncio
import json
import sys
from typing import Any

import httpx2
from client import MODERN, failure
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.session import ClientRequestContext
from mcp.client.streamable_http import streamable_http_client
from mcp.types import (
    ElicitationCapability,
    ElicitRequestParams,
    ElicitRequestURLParams,
    ElicitResult,
    UrlElicitationCapability,
)


def new_http_client(auth: BrowserAuth | None = None) -> httpx2.AsyncClient:
    # A proxy named in the environment must not come between client and server.
    return httpx2.AsyncClient(auth=auth, timeout=60, trust_env=False)


async def open_url(url: str) -> None:
    print(json.dumps({"open": url}), flush=True)


async def accept(
    context: ClientRequestContext, params: ElicitRequestParams
) -> ElicitResult:
    assert isinstance(params, ElicitRequestURLParams)
    await open_url(params.url)
    return ElicitResult(action="accept")


async def call(url: str, era: str, auth: BrowserAuth, params: Any) -> Any:
    async with new_http_client(auth) as http:
        client = Client(
            streamable_http_client(url, http_client=http),
            mode=MODERN if era == "modern" else "legacy",
            read_timeout_seconds=60,
            elicitation_callback=accept,
            elicitation_capabilities=ElicitationCapability(
                url=UrlElicitationCapability()
            ),
        )
        async with client:
            result = await client.call_tool(params["name"], params.get("arguments"))
    return result.model_dump(mode="json", by_alias=True, exclude_unset=True)


async def main(url: str, era: str) -> None:
    auth = BrowserAuth(
        "Python client", open_url=open_url, http_client_factory=new_http_client
    )
    while line := await asyncio.to_thread(sys.stdin.readline):
        try:
            result = await call(url, era, auth, json.loads(line))
        except Exception as error:  # noqa: BLE001 - any failure is a result to report
            result = failure(error)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2]))
