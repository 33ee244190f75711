"""What a heavy caller does. Each load is one connection's work, and how many run at once."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from functools import cache
from itertools import count

from h2.connection import H2Connection
from overload_rig import Caller, Connection, call, message, with_tasks

Work = Callable[[Caller, Connection], Awaitable[object]]
UPLOAD = b" " * ((8 << 20) - 1)
SERIAL = count()


async def unfinished_body(_: Caller, connection: Connection) -> None:
    connection.send_head(len(UPLOAD) + 1, {})
    await connection.write(UPLOAD)
    await connection.reader.read()


async def unfinished_head(_: Caller, connection: Connection) -> None:
    size = 400_000 if next(SERIAL) % 8 == 0 else 60_000
    await connection.write(b"POST /mcp HTTP/1.1\r\nx: " + b"a" * size)
    await connection.reader.read()


async def unfinished_streams(caller: Caller, connection: Connection) -> None:
    h2, piece = H2Connection(), UPLOAD[: 1 << 14]
    h2.initiate_connection()
    head = {":method": "POST", ":path": "/mcp", ":scheme": "http"}
    head |= {":authority": "localhost", "authorization": f"Bearer {caller.user}"}
    for stream in range(1, 200, 2):
        h2.send_headers(stream, list(head.items()))
        for _ in range(511):
            while h2.local_flow_control_window(stream) < len(piece):
                await connection.write(h2.data_to_send())
                if not (frames := await connection.reader.read(1 << 16)):
                    return
                h2.receive_data(frames)
            if h2.streams[stream].closed:
                break
            h2.send_data(stream, piece)
    await connection.reader.read()


@cache
def dense_call(shape: int) -> bytes:
    """Tiny values, up to the limit on their number or up to the limit on size."""
    nested = b'{"":' * 50 + b"0" + b"}" * 50
    unit, copies = [
        (b"0", 990_000),
        (b'{"a":0}', 330_000),
        (nested, 9_800),
        (nested, 32_000),
    ][shape]
    template = json.dumps(call("hold", value="VALUE", seconds=2)).encode()
    return template.replace(b'"VALUE"', b"[" + b",".join([unit] * copies) + b"]")


async def dense_json(_: Caller, connection: Connection) -> None:
    await connection.post(dense_call(next(SERIAL) % 4))


async def large_replies(_: Caller, connection: Connection) -> None:
    await connection.post([call("get", number, name="slow") for number in range(100)])


async def unread_images(_: Caller, connection: Connection) -> None:
    await connection.send([call("get", number, name="image") for number in range(100)])
    await asyncio.Event().wait()


async def endless_tasks(_: Caller, connection: Connection) -> None:
    while True:
        await connection.post(*with_tasks(call("work", text="", seconds=3000)))


async def unfetched_results(_: Caller, connection: Connection) -> None:
    for size in [7_900_000] * 8 + [500_000] * 20 + [10_000] * 60 + [1] * 5_000:
        await connection.post(*with_tasks(call("work", text="x" * size, seconds=0)))


async def unanswered_questions(_: Caller, connection: Connection) -> None:
    session = await connection.session(elicitation={})
    await connection.send([call("confirm", number) for number in range(100)], session)
    await connection.read_status()


async def many_sessions(_: Caller, connection: Connection) -> None:
    while True:
        await connection.session(experimental={"padding": "x" * 16_000})


async def abandoned_listeners(_: Caller, connection: Connection) -> None:
    connection.send_head(0, await connection.session(), "GET")
    await connection.read_status()


async def idle_connections(_: Caller, connection: Connection) -> None:
    await connection.post(message("ping"))
    await connection.reader.read()


async def logged_failures(_: Caller, connection: Connection) -> None:
    while True:
        await connection.post(call("get", name="hang-up"))


async def downloads(caller: Caller, connection: Connection) -> None:
    await connection.post(
        call("info", path=f"{caller.mock}/download/{next(SERIAL)}.txt")
    )


async def long_documents(_: Caller, connection: Connection) -> None:
    number = next(SERIAL)
    await connection.post(
        call("search", path=f"long-{number % 2}.pdf", pattern=f"w{number}")
    )


LOADS: dict[str, tuple[Work, int]] = {
    "700 unfinished 8 MiB bodies": (unfinished_body, 700),
    "12,000 unfinished heads, no token": (unfinished_head, 12_000),
    "Unfinished HTTP/2 streams": (unfinished_streams, 2),
    "12 messages of dense JSON": (dense_json, 12),
    "600 slow 8 MB upstream replies": (large_replies, 6),
    "1,100 unread 3 MB images": (unread_images, 11),
    "Tasks that never end": (endless_tasks, 4),
    "Task results never fetched": (unfetched_results, 4),
    "Questions never answered": (unanswered_questions, 8),
    "Sessions of 16 KB": (many_sessions, 4),
    "Listeners that hang up": (abandoned_listeners, 8),
    "2,000 idle connections": (idle_connections, 2_000),
    "Failures logged to a stalled stderr": (logged_failures, 4),
    "24 downloads of 120 MB": (downloads, 24),
    "Searches in 3,000-page PDFs": (long_documents, 4),
}
