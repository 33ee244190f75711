"""Tries to take down a server that has 1 GiB, while a light caller uses it. Linux only.

usage: overload.py BINARY [WORD ...], where the words choose loads by their names.
"""

import asyncio
import json
import resource
import socket
import sys
import tempfile
import time
from collections.abc import Awaitable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import Process
from pathlib import Path

from h2.exceptions import H2Error
from measure import peak_mib, print_table
from overload_loads import LOADS, Work
from overload_rig import (
    Caller,
    call,
    capped_server,
    free_port,
    message,
    run_mock,
    with_tasks,
    write_files,
)

LOAD_SECONDS = 8
SETTLING_SECONDS = 4
MAX_PERCENTILE_MS = 250
# The heavy caller expects to be refused, in any of these ways.
REFUSALS = (OSError, EOFError, RuntimeError, ValueError, KeyError, H2Error)


async def repeat(work: Work, caller: Caller) -> None:
    while True:
        try:
            connection = await caller.connect()
            try:
                await work(caller, connection)
            finally:
                connection.hang_up()
        except REFUSALS:
            await asyncio.sleep(0.5)


def run_heavy(names: list[str], caller: Caller, seconds: float) -> None:
    async def run() -> None:
        async with asyncio.timeout(seconds), asyncio.TaskGroup() as group:
            for work, copies in sorted(
                (LOADS[name] for name in names), key=lambda it: it[1]
            ):
                for _ in range(copies):
                    group.create_task(repeat(work, caller))
                    await asyncio.sleep(0)

    with suppress(TimeoutError):
        asyncio.run(run())


async def use_lightly(caller: Caller, seconds: float) -> tuple[list[float], list[str]]:
    """Uses each feature in turn, on a new connection. Returns the times and the failures."""
    session = await (await caller.connect()).session()
    times: list[float] = []
    failures: list[str] = []

    async def expect(text: str, request: object, headers: dict[str, str]) -> None:
        connection = await caller.connect()
        result = json.dumps((await connection.post(request, headers)).result())
        connection.hang_up()
        if text not in result:
            raise RuntimeError(result)

    async def listen() -> None:
        connection = await caller.connect()
        connection.send_head(0, await connection.session(), "GET")
        if (status := (await connection.read_status()).status) != 200:
            raise RuntimeError(f"listening got {status}")
        connection.hang_up()

    async def run_task() -> None:
        connection = await caller.connect()
        start = with_tasks(call("work", text="worked", seconds=0))
        task = (await connection.post(*start)).result()
        get = with_tasks(message("tasks/get", {"taskId": task["taskId"]}))
        while task["status"] == "working":
            task = (await connection.post(*get)).result()
        connection.hang_up()
        if "worked" not in json.dumps(task):
            raise RuntimeError(str(task))

    async def timed(step: Awaitable[None]) -> None:
        start = time.monotonic()
        try:
            await asyncio.wait_for(step, 10)
        except REFUSALS as failure:
            failures.append(repr(failure))
        times.append((time.monotonic() - start) * 1000)
        await asyncio.sleep(0.01)

    end = time.monotonic() + seconds
    while time.monotonic() < end:
        await timed(expect("heard", call("echo", text="heard"), {}))
        await timed(expect("small", call("get", name="small"), {}))
        await timed(expect("hello", call("extract", path="tiny.md"), {}))
        await timed(expect("{}", message("ping"), session))
        await timed(run_task())
        await timed(listen())
    return sorted(times), failures


def resident_mib(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) >> 10


def measure(
    label: str, names: list[str], folder: Path, mock: str
) -> tuple[list[object], bool]:
    """Returns the table's row, and whether the server kept its promises."""
    port, seconds = free_port(), LOAD_SECONDS * (3 if len(names) > 1 else 1)
    light = Caller("light", "127.0.0.1", port, mock)
    heavy = Caller("heavy", "127.0.0.2", port, mock)
    with (
        capped_server(sys.argv[1], folder, mock, port) as server,
        ProcessPoolExecutor(3) as pool,
    ):
        asyncio.run(use_lightly(light, 0.1))
        shares = [names[start::3] for start in range(3)]
        runs = [
            pool.submit(run_heavy, share, heavy, seconds) for share in shares if share
        ]
        times, failures = asyncio.run(use_lightly(light, seconds))
        for run in runs:
            run.result()
        if server.poll() is not None:
            return [label, "died", "", "", "", ""], False
        failures += asyncio.run(use_lightly(light, SETTLING_SECONDS))[1]
        memory = [round(peak_mib(server.pid)), resident_mib(server.pid)]
    percentile = round(times[len(times) * 99 // 100])
    row: list[object] = [label, *memory, len(times), len(failures), percentile]
    print(*row, *set(failures), sep="; ", file=sys.stderr)
    return row, not failures and percentile < MAX_PERCENTILE_MS


def main() -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    plans = {name: [name] for name in LOADS} | {"All at once": list(LOADS)}
    words = sys.argv[2:] or [""]
    listener = socket.create_server(("127.0.0.1", 0))
    mock = f"http://127.0.0.1:{listener.getsockname()[1]}"
    Process(target=run_mock, args=[listener], daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder))
        chosen = [
            plan for plan in plans.items() if any(word in plan[0] for word in words)
        ]
        results = [measure(label, names, Path(folder), mock) for label, names in chosen]
    header = [
        "Load",
        "Peak MiB",
        "MiB after",
        "Light uses",
        "Failed",
        "99th percentile, ms",
    ]
    print_table(header, (row for row, _ in results))
    sys.exit(0 if all(has_held for _, has_held in results) else 1)


if __name__ == "__main__":
    main()
