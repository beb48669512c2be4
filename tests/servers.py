"""Servers for the tests, all on loopback."""

import asyncio
import json
import socket
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import boto3
import botocore.config
import botocore.exceptions
from aiohttp import web
from yarl import URL

from landsat_bench.demo.server import Folder, application

KEYS = [("dummy-access-key", "dummy-secret-key"), ("rotated-access-key", "rotated-secret-key")]


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for _ in range(count)
        ]


def wait_for(ready, errors=(), seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if ready():
                return
        except errors:
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, "the server did not start"
        time.sleep(0.1)


class Server:
    """An archive, or a proxy to `upstream`. `fault(request, handler)` may answer in its place."""

    def __init__(self, archive=None, fault=None, *, upstream=None, query=True, tls=None):
        self.fault, self.requests = fault, []
        self._archive = Folder(archive) if isinstance(archive, Path) else archive
        self._upstream, self._query, self._tls = upstream, query, tls

    def count(self, ending):
        return sum(request.path.endswith(ending) for request in self.requests)

    def repeated_ranges(self):
        ranges = Counter(
            (request.path, request.headers["Range"])
            for request in self.requests
            if "Range" in request.headers
        )
        return [asked for asked, count in ranges.items() if count > 1]

    def __enter__(self):
        @web.middleware
        async def watch(request, handler):
            self.requests.append(request)
            reply = await self.fault(request, handler) if self.fault else None
            return await handler(request) if reply is None else reply

        if self._upstream:
            app = web.Application(middlewares=[watch], client_max_size=1 << 30)
            app.router.add_route("*", "/{path:.*}", self._forward)
        else:
            app = application(self._archive, query=self._query, middlewares=[watch])
        self._loop, self._runner = (
            asyncio.new_event_loop(),
            web.AppRunner(app, shutdown_timeout=0.1, access_log=None),
        )
        listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
        self._loop.run_until_complete(self._runner.setup())
        site = web.SockSite(self._runner, listener, backlog=512, ssl_context=self._tls)
        self._loop.run_until_complete(site.start())
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _forward(self, request):
        url = URL(self._upstream + request.raw_path, encoded=True)
        async with (
            aiohttp.ClientSession(skip_auto_headers=["Content-Type", "Accept-Encoding"]) as session,
            session.request(
                request.method, url, headers=request.headers, data=await request.read() or None
            ) as reply,
        ):
            headers = {
                name: value for name, value in reply.headers.items() if name != "Transfer-Encoding"
            }
            return web.Response(status=reply.status, body=await reply.read(), headers=headers)


async def cut_short(request, handler):
    """The right headers, half of the body, and a closed connection."""
    whole = await handler(request)
    body = (
        whole.body
        if isinstance(whole.body, bytes)
        else await whole.body.as_bytes()
        if whole.body
        else b""
    )
    reply = web.StreamResponse(status=whole.status, headers=whole.headers)
    if not body:
        return whole
    reply.content_length = len(body)
    await reply.prepare(request)
    await reply.write(body[: len(body) // 2])
    request.transport.close()
    return reply


class SeaweedFS:
    bucket = "tests"

    def __init__(self, weed, folder):
        credentials = [{"accessKey": access, "secretKey": secret} for access, secret in KEYS]
        identity = {
            "name": "tests",
            "credentials": credentials,
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "keys.json").write_text(json.dumps({"identities": [identity]}))
        names = [
            f"{part}.port{kind}"
            for part in ("s3", "master", "volume", "filer")
            for kind in ("", ".grpc")
        ]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.url, self._folder = f"http://127.0.0.1:{ports['s3.port']}", folder
        self._command = [
            *(
                weed,
                "server",
                f"-dir={folder}",
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
                "-master.telemetry=false",
            ),
            *(
                "-master.volumeSizeLimitMB=256",
                "-volume.max=40",
                "-s3",
                "-s3.ip.bind=127.0.0.1",
                "-s3.port.iceberg=0",
            ),
            f"-s3.config={folder / 'keys.json'}",
            *(f"-{name}={port}" for name, port in ports.items()),
        ]

    def start(self):
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                self._command, cwd=self._folder, stdout=log, stderr=log
            )
        client = boto3.client(
            "s3", endpoint_url=self.url, config=botocore.config.Config(retries={"max_attempts": 0})
        )

        def ready():
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=self.bucket)
            return client.put_object(Bucket=self.bucket, Key="ready", Body=b"x" * 100_000)

        try:
            wait_for(ready, (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError))
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self._process.kill()
        self._process.wait()
