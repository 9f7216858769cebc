"""How a spawn is turned down."""

from __future__ import annotations

from typing import Any

import jupyterhub.spawner
from tornado.web import HTTPError


class SpawnRefused(HTTPError):
    """The server will not start. The message is meant for the user.

    `cause` is `impossible`, `forbidden`, `user_cap`, `group_cap` or `timeout`.
    """

    def __init__(self, cause: str, message: str, node_group: str | None = None) -> None:
        super().__init__({"impossible": 400, "timeout": 408}.get(cause, 403), "%s", message)
        self.cause = cause
        self.node_group = node_group
        self.jupyterhub_message = message

    def __str__(self) -> str:
        return self.jupyterhub_message


def keep_hub_up(handler: Any) -> None:
    """Hubs without SpawnException count a refusal towards `consecutive_failure_limit`, at which they exit."""
    hub_settings = getattr(handler, "settings", None)  # the user has only a copy
    if isinstance(hub_settings, dict) and not hasattr(jupyterhub.spawner, "SpawnException"):
        hub_settings["failure_count"] = hub_settings.get("failure_count", 0) - 1
