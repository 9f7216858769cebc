"""Keep a census up to date in the background, so that a page view costs no API call."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial
from logging import Logger
from typing import Any

from gpu_profiles.cluster.groups import Cluster
from gpu_profiles.hub.availability import Availability, availability
from gpu_profiles.hub.census import Census
from gpu_profiles.hub.pods import FINISHED_PHASES
from gpu_profiles.hub.watching import Forbidden, follow, list_all
from gpu_profiles.profiles.prediction import Prediction

_RETRY_SECONDS = (1, 2, 5, 10)
_ASK_AGAIN_SECONDS = 60  # whether the ClusterRole has been granted since
_MOST_TRACKED = 500
_UNFINISHED = ",".join(f"status.phase!={phase}" for phase in FINISHED_PHASES)


class Monitor:
    def __init__(self, cluster: Cluster, log: Logger) -> None:
        self.cluster = cluster
        self.log = log
        self.census: Census | None = None  # None while the API server cannot be followed
        self._task: asyncio.Future[None] | None = None
        self._tracked: dict[int, tuple[Prediction, Availability]] = {}

    def start(self, api: Any, namespace: str) -> None:
        if self._task is None and self.cluster.groups:
            self._task = asyncio.ensure_future(self._run(api, namespace))

    def availability(self, prediction: Prediction) -> Availability:
        """The latest answer. A prediction is worked out here only the first time that it is asked about."""
        if id(prediction) not in self._tracked:
            if len(self._tracked) >= _MOST_TRACKED:
                del self._tracked[next(iter(self._tracked))]
            self._tracked[id(prediction)] = prediction, availability(prediction, self.census)
        return self._tracked[id(prediction)][1] if self.census else availability(prediction, None)

    async def _refresh(self, census: Census) -> None:
        for key, (prediction, _) in list(self._tracked.items()):
            if key in self._tracked:
                self._tracked[key] = prediction, availability(prediction, census)
            await asyncio.sleep(0)

    async def _keep_fresh(self, census: Census) -> None:
        seen = -1
        while True:
            started = time.monotonic()
            if census.version != seen:
                seen = census.version
                await self._refresh(census)
                self.census = census
            await asyncio.sleep(max(0.1, 10 * (time.monotonic() - started)))  # at most a tenth of the hub's time

    async def _until_granted(self, api: Any) -> None:
        while True:
            await asyncio.sleep(_ASK_AGAIN_SECONDS)
            try:
                for list_call in (api.list_node, api.list_pod_for_all_namespaces):
                    await list_all(partial(list_call, field_selector="metadata.name=none"), lambda *_: None)
            except Forbidden:
                continue
            return

    async def _follow(self, census: Census, sources: Sequence[tuple[Any, Any]], *others: Callable[[], Any]) -> None:
        versions = [await list_all(list_call, on_change) for list_call, on_change in sources]
        jobs = [follow(list_call, version, on_change) for (list_call, on_change), version in zip(sources, versions)]
        tasks = [
            asyncio.ensure_future(job) for job in (*jobs, self._keep_fresh(census), *(other() for other in others))
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.gather(*done)  # raises what ended them
        finally:
            for task in tasks:
                task.cancel()

    async def _follow_what_is_allowed(self, api: Any, namespace: str) -> None:
        try:
            census = Census(self.cluster, sees_nodes=True)
            pods = partial(api.list_pod_for_all_namespaces, field_selector=_UNFINISHED)
            await self._follow(census, [(api.list_node, census.on_node), (pods, census.on_pod)])
        except Forbidden:
            self.log.info("gpu-profiles: the hub may not list nodes, so availability is estimated from its own pods.")
            census = Census(self.cluster, sees_nodes=False)
            pods = partial(api.list_namespaced_pod, namespace, field_selector=_UNFINISHED)
            await self._follow(census, [(pods, census.on_pod)], partial(self._until_granted, api))

    async def _run(self, api: Any, namespace: str) -> None:
        failures = 0
        while True:
            try:
                await self._follow_what_is_allowed(api, namespace)
            except Exception as error:
                failures = 1 if self.census else failures + 1
                if failures == 1:
                    self.log.warning("gpu-profiles: availability is unknown until the API server answers: %r", error)
                self.census = None
            await asyncio.sleep(_RETRY_SECONDS[min(max(failures, 1), len(_RETRY_SECONDS)) - 1])
