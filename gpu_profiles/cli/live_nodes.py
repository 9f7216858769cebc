"""List a cluster's nodes through the user's kubeconfig. This only reads."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import re
from typing import Any

from kubernetes_asyncio import client, config

from gpu_profiles.cli import CannotRun
from gpu_profiles.readers.source import HEAD, Source

PAGE = 1000  # nodes
_SECONDS = 60  # for each page
_REFUSALS = {
    401: "the cluster did not accept the kubeconfig's credentials; log in again",
    403: "the kubeconfig's user may not list nodes; that takes `list` on `nodes` in a ClusterRole",
}


async def _configuration(path: str, context: str | None) -> Any:
    if not any(os.path.isfile(os.path.expanduser(each)) for each in path.split(os.pathsep)):
        raise CannotRun(f"there is no kubeconfig at {path}; name one with --kubeconfig")
    configuration = client.Configuration()
    try:
        await config.load_kube_config(path, context, configuration, persist_config=False)
    except config.ConfigException as error:
        # The library quotes the entry at fault, which may hold a token.
        reason = re.sub(r"\s*\{.*", "", str(error), flags=re.DOTALL)
        raise CannotRun(f"cannot use the kubeconfig {path}: {reason}") from None
    except Exception as error:
        raise CannotRun(f"cannot use the kubeconfig {path}: it is malformed ({type(error).__name__})") from None
    return configuration


async def _pages(configuration: Any) -> list[Source]:
    pages: list[Source] = []
    following: dict[str, str] = {}
    async with client.ApiClient(configuration) as api:
        while True:
            # Left as text: building the client's models takes several times as long as all the rest.
            response = await client.CoreV1Api(api).list_node(
                limit=PAGE, _preload_content=False, _request_timeout=_SECONDS, **following
            )
            text = (await response.read()).decode(errors="replace")
            if response.status != 200:
                raise CannotRun(_REFUSALS.get(response.status, f"the cluster answered with status {response.status}"))
            head, has_items, items = text.partition('"items"')
            if not has_items or "NodeList" not in head[:HEAD]:
                raise CannotRun(f"{configuration.host} did not answer with a list of nodes")
            if not re.match(r"\s*:\s*(\[\s*\]|null)", items):
                pages.append(Source(f"<cluster, page {len(pages) + 1}>", text))
            if not (token := re.search(r'"continue":\s*("[^"]+")', head)):
                return pages
            following = {"_continue": json.loads(token[1])}


async def _fetch(path: str, context: str | None) -> list[Source]:
    configuration = await _configuration(path, context)
    try:
        return await _pages(configuration)
    except CannotRun:
        raise
    except asyncio.TimeoutError:
        raise CannotRun(f"{configuration.host} did not answer within {_SECONDS} s") from None
    except Exception as error:
        raise CannotRun(f"cannot reach the cluster at {configuration.host}: {error}") from None


class _Failures(logging.Handler):
    """The library only logs that a credential plugin failed, and goes on without credentials."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


def fetch_nodes(kubeconfig: str | None, context: str | None) -> list[Source]:
    """The API server's answers; none for a cluster without nodes."""
    failures = _Failures()
    logging.getLogger().addHandler(failures)
    try:
        return asyncio.run(_fetch(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config", context))
    except CannotRun as error:
        raise CannotRun("; ".join([str(error), *failures.messages[:1]])) from None
    finally:
        logging.getLogger().removeHandler(failures)
