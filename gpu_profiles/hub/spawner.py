"""GPUSpawner: KubeSpawner, with profiles from node groups and pods that are completed and checked."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from html import escape
from typing import Any

from jupyterhub.utils import maybe_future
from kubespawner import KubeSpawner
from traitlets import Unicode, default

from gpu_profiles.hub import access
from gpu_profiles.hub.caps import Holding
from gpu_profiles.hub.deployment import objection
from gpu_profiles.hub.form import TEMPLATES, Viewer, render_form
from gpu_profiles.hub.options import GPUOptions
from gpu_profiles.hub.overrides import Overridden
from gpu_profiles.hub.pods import add_to, mount_doctor, remove_variables, require, spec_of
from gpu_profiles.hub.profile_lists import as_list, extended, extending, with_slugs
from gpu_profiles.hub.progress import Wait
from gpu_profiles.hub.refusals import SpawnRefused, keep_hub_up
from gpu_profiles.hub.startup import check_when_hub_starts, deployment_of
from gpu_profiles.located import dig, mapping
from gpu_profiles.profiles.additions import HIDE_GPUS
from gpu_profiles.profiles.generate import ProfileDict, group_of, slug_of
from gpu_profiles.profiles.manifest import override_of
from gpu_profiles.profiles.prediction import Prediction


class GPUSpawner(GPUOptions, KubeSpawner):  # type: ignore[misc]
    """Generates profiles from `node_groups`, completes accelerator pods, and refuses those that cannot start."""

    profile_list: Any
    start_timeout: Any
    node_group = Unicode(help="The group that the chosen profile was generated for.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._profile_settings, self._longer_timeout = Overridden(), Overridden()
        self._profile_name = ""
        self._is_loading = self._hid_gpus = self._made_pod = False
        self._prediction: Prediction | None = None
        super().__init__(*args, **kwargs)
        self._deployment = deployment_of(self)
        add_generated = extending if callable(self.profile_list) else extended
        self.profile_list = add_generated(self.profile_list, self._deployment.generated_and_settings)
        if not callable(self.profile_list):
            self._deployment.review(self.profile_list)

    # Profiles

    async def _profiles(self) -> list[ProfileDict]:
        profiles = await maybe_future(self.profile_list(self)) if callable(self.profile_list) else self.profile_list
        return as_list(profiles)

    def _chosen(self, profiles: Sequence[ProfileDict]) -> ProfileDict:
        """The profile that was asked for, with the choices that this user may make."""
        self._deployment.review(profiles)
        person, slug = access.Person.of(self.user), self.user_options.get("profile")
        if not slug:
            allowed = access.allowed_profiles(profiles, person) or profiles
            slug = slug_of(next((profile for profile in allowed if profile.get("default")), allowed[0]))
        asked = self._get_profile(slug, with_slugs(profiles))
        own = access.allowed_profiles([asked], person)
        picks = [
            ("profile_options", key, "choices", pick)
            for key, pick in self.user_options.items()
            if isinstance(pick, str)
        ]
        if not own or any(dig(own[0], *pick) is None and dig(asked, *pick) is not None for pick in picks):
            message = f"You may not use this {'choice' if own else 'profile'}. Choose another, or ask the hub's admins."
            raise SpawnRefused("forbidden", message, group_of(asked))
        return {**own[0], "default": True}

    def _get_initialized_profile_list(self, profile_list: list[ProfileDict]) -> Any:
        if self._is_loading and profile_list:
            profile_list = [self._chosen(profile_list)]
            self._profile_name = profile_list[0]["display_name"]
        return super()._get_initialized_profile_list(profile_list)

    async def load_user_options(self) -> None:
        self._profile_settings.undo(self)
        self._profile_name, self._is_loading = "", True
        try:
            await super().load_user_options()
        finally:
            self._is_loading = False
            self._profile_settings.has_set(self)

    def _apply_overrides(self, spawner_override: dict[str, Any]) -> None:
        self._profile_settings.will_set(self, spawner_override)
        super()._apply_overrides(spawner_override)

    def clear_state(self) -> None:
        self._profile_settings.undo(self)
        self._longer_timeout.undo(self)
        super().clear_state()

    # The form

    @default("additional_profile_form_template_paths")
    def _own_templates(self) -> list[str]:
        return [str(TEMPLATES)]

    @default("options_form")
    def _form_at_each_view(self) -> Any:
        return self._form if self.profile_list else ""

    async def _form(self, spawner: KubeSpawner) -> str:
        deployment, person, profiles = self._deployment, access.Person.of(self.user), await self._profiles()
        deployment.review(profiles)
        profiles = access.allowed_profiles(profiles, person)
        if self.profile_form_template or self.additional_profile_form_template_paths != [str(TEMPLATES)]:
            return str(self._render_options_form(profiles))  # the deployment's own form, or fancy-profiles'
        deployment.start_watching(self.api, self.namespace)
        viewer = Viewer(
            getattr(self.user, "admin", False) is True,
            self.user_options or mapping(getattr(self.orm_spawner, "user_options", None)),
            deployment.predict_profile,
            bool(self.modify_pod_hook),
            deployment.monitor.availability,
            lambda prediction: access.is_closed(prediction, deployment.settings, person),
            deployment.settings.caps.most_for(person.groups),
        )
        return render_form(with_slugs(profiles), viewer)

    # The pod

    async def get_pod_manifest(self) -> Any:
        """The pod that KubeSpawner builds, with what its accelerators need. Raises SpawnRefused."""
        pod = await super().get_pod_manifest()
        prediction = self._deployment.predict_pod(spec_of(pod), self.node_group)
        assert prediction.additions
        add_to(pod, prediction.additions)
        if self.doctor_secret:
            mount_doctor(pod, self.doctor_secret)
        self._hid_gpus = HIDE_GPUS.items() <= prediction.additions.environment.items()
        if not self.modify_pod_hook:
            self._judge(pod, prediction)
        return pod

    def _judge(self, pod: Any, prediction: Prediction) -> None:
        self._prediction = prediction
        settings, person = self._deployment.settings, access.Person.of(self.user)
        subject = f'The profile "{self._profile_name}"' if self._profile_name else "This server"
        if found := objection(prediction):
            if found.is_certain:
                raise self._refusal("impossible", f"{subject} cannot start: it {found.reason}.")
            self.log.warning("gpu-profiles: %s may not start: it %s.", subject, found.reason)
        if access.is_closed(prediction, settings, person):
            raise self._refusal("forbidden", f"{subject} runs on machines that are reserved for other users.")
        require(pod, access.exclusions(prediction, settings, person))

    async def _make_create_pod_request(self, pod: Any, request_timeout: float) -> Any:
        if self.modify_pod_hook:
            # The hook has the last word, so it is the hook's pod that is judged.
            prediction = self._deployment.predict_pod(spec_of(pod), self.node_group, add=False)
            if prediction.demand.devices and self._hid_gpus:
                remove_variables(pod, HIDE_GPUS)
            self._judge(pod, prediction)
        ledger, key = self._deployment.ledger, self._pod_key
        devices = sum(self._prediction.demand.devices.values()) if self._prediction and ledger.caps.any else 0
        wanted = Holding(self.user.name, self.name, devices)
        if devices and (over := ledger.reserve(key, wanted, self.user.groups, self.pod_reflector.pods)):
            raise self._refusal(*over)
        self._made_pod = True
        try:
            created = await super()._make_create_pod_request(pod, request_timeout)
            while devices and key not in self.pod_reflector.pods:
                await asyncio.sleep(0.05)
            return created
        finally:
            ledger.reserved.pop(key, None)

    @property
    def _pod_key(self) -> str:
        """How KubeSpawner's reflector names this server's pod."""
        return f"{self.namespace}/{self.pod_name}"

    def _refusal(self, cause: str, message: str) -> SpawnRefused:
        fits = self._prediction.placement.fits if self._prediction else ()
        return SpawnRefused(cause, message, fits[0].group.name if fits else None)

    # The wait

    async def _timeout_for_choice(self) -> int:
        profiles = await self._profiles()
        profile = self._get_initialized_profile_list([self._chosen(profiles)])[0] if profiles else {}
        overrides = [override_of(profile)]
        for key, option in profile.get("profile_options", {}).items():
            choices = option.get("choices", {})
            usual: Mapping[str, Any] = next((choice for choice in choices.values() if choice.get("default")), {})
            overrides.append(override_of(choices.get(self.user_options.get(key), usual)))
        return self._deployment.start_timeout_for(overrides)

    async def run_pre_spawn_hook(self) -> Any:
        answer = await maybe_future(super().run_pre_spawn_hook())
        # The hub reads its deadline before the profile is applied, so this is the last moment to move it.
        with suppress(Exception):  # whatever is wrong with the choice is raised when it is applied
            seconds = await self._timeout_for_choice()
            self._longer_timeout.will_set(self, ["start_timeout"])
            self.start_timeout = max(self.start_timeout, seconds)
            self._longer_timeout.has_set(self)
        return answer

    async def _start(self) -> Any:
        try:
            return await self._start_in_time()
        except SpawnRefused as refusal:
            self._deployment.metrics.refusals[refusal.node_group or "", refusal.cause] += 1
            keep_hub_up(self.handler)
            raise

    async def _start_in_time(self) -> Any:
        self._prediction, self._made_pod, seconds = None, False, self.start_timeout
        try:
            # Just ahead of the hub's own deadline, which would not say why.
            return await asyncio.wait_for(super()._start(), seconds - min(1, seconds / 10))
        except (TimeoutError, asyncio.TimeoutError) as error:
            wait = Wait()
            for event in (events := self.events):
                wait.read(event)
            if events:
                wait.read_pod(self.pod_reflector.pods.get(self._pod_key))
            message = f"The server did not start in {seconds} seconds" + (f": {wait.cause}." if events else ".")
            if events and self._prediction and self._prediction.demand.devices:
                raise self._refusal("timeout", message) from None  # GPUs being scarce is no fault of the hub's
            error.jupyterhub_message = message  # type: ignore[attr-defined]
            raise
        except asyncio.CancelledError:
            if self._made_pod:
                await asyncio.shield(self.stop(now=True))
            raise

    async def progress(self) -> AsyncIterator[dict[str, Any]]:
        wait = Wait()
        async for item in super().progress():
            if "raw_event" in item:
                plain = wait.read(item["raw_event"])
                raw = f"<details><summary>Kubernetes event</summary><code>{escape(item['message'])}</code></details>"
                item = {**item, "message": plain, "html_message": escape(plain) + raw}
            yield item


check_when_hub_starts(GPUSpawner)
