"""GPUSpawner: KubeSpawner, with profiles from node groups and pods that are completed and checked."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import jupyterhub.spawner
from jupyterhub.utils import maybe_future
from kubespawner import KubeSpawner
from tornado.web import HTTPError
from traitlets import Unicode

from gpu_profiles.cluster.placement import CERTAIN
from gpu_profiles.hub.deployment import objection
from gpu_profiles.hub.options import GPUOptions
from gpu_profiles.hub.pods import add_to, as_json, remove_variables
from gpu_profiles.hub.startup import check_when_hub_starts, deployment_of, profiles_in
from gpu_profiles.located import plain
from gpu_profiles.profiles.additions import HIDE_GPUS
from gpu_profiles.profiles.generate import Profile, combine
from gpu_profiles.profiles.prediction import Prediction


class SpawnRefused(HTTPError):
    """The server could never start, so no pod was made. The message is meant for the user."""

    def __init__(self, message: str, status_code: int = 400) -> None:
        super().__init__(status_code, "%s", message)
        self.jupyterhub_message = message

    def __str__(self) -> str:
        return self.jupyterhub_message


class GPUSpawner(GPUOptions, KubeSpawner):  # type: ignore[misc]
    """Generates profiles from `node_groups`, completes accelerator pods, and refuses impossible ones."""

    profile_list: Any
    node_group = Unicode(help="The group that the chosen profile was generated for.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._before_profile: dict[str, Any] = {}
        self._after_profile: dict[str, Any] = {}
        self._profile_name = ""
        self._added_variables: Mapping[str, str] = {}
        super().__init__(*args, **kwargs)
        self._deployment = deployment_of(self)
        self._written_profiles: Any = self.profile_list
        if callable(self._written_profiles):
            self.profile_list = self._profiles_for
        else:
            self.profile_list = self._with_generated(self._written_profiles)

    def _with_generated(self, written: Any) -> list[Profile]:
        deployment = self._deployment
        profiles = combine(profiles_in(written), deployment.generated, deployment.settings)
        deployment.review(profiles)
        return profiles

    async def _profiles_for(self, spawner: KubeSpawner) -> list[Profile]:
        return self._with_generated(await maybe_future(self._written_profiles(spawner)))

    # KubeSpawner applies a profile to the spawner itself and never takes it back.

    async def load_user_options(self) -> None:
        self._forget_profile()
        try:
            await super().load_user_options()
        finally:
            self._after_profile = {name: plain(getattr(self, name)) for name in self._before_profile}

    def _load_profile(self, slug: str | None, profile_list: list[Profile]) -> None:
        self._profile_name = self._get_profile(slug, profile_list)["display_name"]
        super()._load_profile(slug, profile_list)

    def _apply_overrides(self, spawner_override: dict[str, Any]) -> None:
        for name in spawner_override:
            trait = getattr(self, "_deprecated_traits", {}).get(name, (name,))[0]
            if self.has_trait(trait) and trait not in self._before_profile:
                self._before_profile[trait] = plain(getattr(self, trait))
        super()._apply_overrides(spawner_override)

    def _forget_profile(self) -> None:
        for name, value in self._before_profile.items():
            # What a hook has set since is not the profile's doing.
            if getattr(self, name) == self._after_profile.get(name):
                setattr(self, name, value)
        self._before_profile, self._profile_name = {}, ""

    def clear_state(self) -> None:
        self._forget_profile()
        super().clear_state()

    async def get_pod_manifest(self) -> Any:
        """The pod that KubeSpawner builds, with what its accelerators need. Raises SpawnRefused."""
        pod = await super().get_pod_manifest()
        prediction = self._deployment.predict(as_json(pod.spec), self.node_group)
        assert prediction.additions
        add_to(pod, prediction.additions)
        self._added_variables = prediction.additions.environment
        if not self.modify_pod_hook:
            self._refuse_if_impossible(prediction)
        return pod

    async def _make_create_pod_request(self, pod: Any, request_timeout: float) -> Any:
        if self.modify_pod_hook:
            # The hook has the last word, so it is the hook's pod that is judged.
            prediction = self._deployment.predict(as_json(pod.spec), self.node_group, add=False)
            if prediction.demand.devices:
                remove_variables(
                    pod, {name: value for name, value in HIDE_GPUS.items() if name in self._added_variables}
                )
            self._refuse_if_impossible(prediction)
        return await super()._make_create_pod_request(pod, request_timeout)

    def _refuse_if_impossible(self, prediction: Prediction) -> None:
        if not (found := objection(prediction)):
            return
        level, reason = found
        subject = f'The profile "{self._profile_name}"' if self._profile_name else "This server"
        if level == CERTAIN:
            raise self._refusal(f"{subject} cannot start: it {reason}.")
        self.log.warning("gpu-profiles: %s may not start: it %s.", subject, reason)

    def _refusal(self, message: str) -> SpawnRefused:
        # Hubs without SpawnException count a refusal towards `consecutive_failure_limit`, at which they exit.
        hub_settings = getattr(self.user, "settings", None)
        if isinstance(hub_settings, dict) and not hasattr(jupyterhub.spawner, "SpawnException"):
            hub_settings["failure_count"] = hub_settings.get("failure_count", 0) - 1
        return SpawnRefused(message)


check_when_hub_starts(GPUSpawner)
