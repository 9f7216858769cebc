"""Follow a kind of Kubernetes object, page by page and without ever holding a whole list in memory."""

from __future__ import annotations

import asyncio
import gc
import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any

_PAGE = 200  # objects; a page is parsed in one go, so this bounds the stall
_WATCH_SECONDS = 10  # the server ends a watch after this long, so a silent one is a dead one
_PATIENCE = 5


class Forbidden(Exception):
    pass


async def _response(list_call: Callable[..., Any], **query: Any) -> Any:
    response = await asyncio.wait_for(list_call(_preload_content=False, **query), _PATIENCE)
    if response.status != 200:
        response.close()
        raise (Forbidden if response.status == 403 else OSError)(f"the API server answered {response.status}")
    return response


@contextmanager
def _no_collection() -> Iterator[None]:
    """A page's objects would otherwise look long-lived, and set off full collections that stall the hub."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _pass_on(body: bytes, on_change: Callable[[Any, bool], None]) -> Any:
    page = json.loads(body)
    for item in page["items"]:
        on_change(item, False)
    return page["metadata"]


async def list_all(list_call: Callable[..., Any], on_change: Callable[[Any, bool], None]) -> str:
    """Pass on every object, and return the version from which to watch."""
    more: dict[str, str] = {}
    while True:
        response = await _response(list_call, limit=_PAGE, **more)
        try:
            body = await asyncio.wait_for(response.read(), 6 * _PATIENCE)
        finally:
            response.release()
        with _no_collection():
            metadata = _pass_on(body, on_change)
        if not metadata.get("continue"):
            return str(metadata["resourceVersion"])
        more = {"_continue": metadata["continue"]}


async def _lines(response: Any) -> AsyncIterator[bytes]:
    rest = b""
    while chunk := await asyncio.wait_for(response.content.read(2**17), _WATCH_SECONDS + _PATIENCE):
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            yield line
        await asyncio.sleep(0)


async def follow(list_call: Callable[..., Any], version: str, on_change: Callable[[Any, bool], None]) -> None:
    """Pass on each change, with whether the object is gone. Returns only when it has to be listed again."""
    while True:
        response = await _response(
            list_call, watch=True, resource_version=version, timeout_seconds=_WATCH_SECONDS, allow_watch_bookmarks=True
        )
        try:
            async for line in _lines(response):
                event = json.loads(line)
                if event["type"] == "ERROR":
                    return
                version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    on_change(event["object"], event["type"] == "DELETED")
        finally:
            response.close()
        await asyncio.sleep(0.05)
