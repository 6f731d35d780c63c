"""A simulated Ollama that does no work. This file runs on a test host, in place of the real one.

/api/generate streams chunks that each hold the time of their sending. /api/chat holds its streams
until as many are open as the argument says. Any other path is answered at once.
"""

import asyncio
import hashlib
import json
import re
import sys
import time
from collections.abc import Callable
from functools import partial

CHUNKS = 100
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"


async def stream(writer: asyncio.StreamWriter, pause: float, says: Callable[[], object]) -> None:
    writer.write(_HEAD + b"Transfer-Encoding: chunked\r\n\r\n")
    for number in range(CHUNKS):
        await asyncio.sleep(pause)
        line = json.dumps([number, says()]).encode() + b"\n"
        writer.write(b"%x\r\n%s\r\n" % (len(line), line))
    writer.write(b"0\r\n\r\n")


async def converse(
    crowd: asyncio.Barrier, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)\ncontent-length: *(\d+)", head)
            body = await reader.readexactly(int(length[1]) if length else 0)
            match head.split()[1]:
                case b"/api/generate":
                    await stream(writer, 0.002, time.monotonic)
                case b"/api/chat":
                    await crowd.wait()
                    await stream(writer, 0.02, hashlib.sha256(body).hexdigest)
                case _:
                    writer.write(_HEAD + b"Content-Length: 2\r\n\r\n{}")
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def serve(streams: int) -> None:
    handle = partial(converse, asyncio.Barrier(streams))
    server = await asyncio.start_server(handle, "127.0.0.1", 11434, backlog=1024, limit=1 << 20)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
