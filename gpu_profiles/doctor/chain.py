"""The checks in order. After a link fails, those that depend on it are skipped."""

from __future__ import annotations

from collections.abc import Iterator

from gpu_profiles.doctor import nvidia
from gpu_profiles.doctor.builds import FRAMEWORKS, PYTORCH, Gpus, version
from gpu_profiles.doctor.checks import FAIL, SKIP, Check
from gpu_profiles.doctor.devices import KINDS, check_access, check_devices, find_devices, vendor_of
from gpu_profiles.doctor.frameworks import check_framework, probe
from gpu_profiles.doctor.memory import check_memory_limit, check_shared_memory
from gpu_profiles.doctor.processes import Outcome
from gpu_profiles.doctor.server import Server
from gpu_profiles.doctor.training import Plan, train
from gpu_profiles.doctor.visibility import check_visibility, usable


def examine(server: Server, plan: Plan | None = None) -> Iterator[Check]:
    vendor = vendor_of(server)
    driver, smi = (nvidia.ask_driver(server), nvidia.ask_smi(server)) if vendor == "nvidia" else (Outcome({}), None)
    devices, known = find_devices(server, vendor, driver, smi), driver.facts.get("gpus", [])
    left = usable(server, devices, [gpu["uuid"] for gpu in known])
    capabilities = [tuple(gpu["capability"]) for index, gpu in enumerate(known) if index in left]
    gpus = Gpus(vendor, len(left), version(driver.facts.get("cuda")), capabilities)

    links = [check_devices(server, devices)]
    if vendor == "nvidia":
        links += [nvidia.check_driver(server, driver), nvidia.check_smi(server, smi)]
    else:
        links.append(check_access(server, vendor))
    links.append(check_visibility(server, devices, len(left)))

    broken = ""
    for check in links:
        if broken or (not devices.total and check.name != "devices"):
            check = Check(check.name, SKIP, broken or "there is no GPU")
        elif check.status == FAIL:
            broken = f"not tried, as the {check.name} check failed"
        yield check
    if vendor not in ("nvidia", "amd"):
        broken = broken or f"not tried on a {KINDS[vendor][0]}"
        gpus = Gpus(vendor, 0)

    for framework in [PYTORCH] if plan else FRAMEWORKS:
        if broken:
            yield Check(framework.title.lower(), SKIP, broken)
            continue
        check = check_framework(server, framework, gpus, probe(server, framework, gpus))
        yield check
        if plan and check.status == FAIL:
            broken = "not tried, as the pytorch check failed"
    yield check_shared_memory(server, len(left))
    yield check_memory_limit(server, len(left))
    if plan:
        failed = broken.endswith("failed")
        yield from [Check("training", SKIP, broken)] if failed else train(server, plan, gpus)
