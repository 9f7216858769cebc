from tests.support.linting import loud, marked, only
from tests.support.values import GPU, SMALL, hub, profile


def test_gpus_that_the_hub_hides_are_shown_again_in_the_profile():
    result = hub(SMALL, profile(), singleuser={"extraEnv": {"NVIDIA_VISIBLE_DEVICES": "void"}})
    assert "`NVIDIA_VISIBLE_DEVICES: null`" in only(result, "visible-devices-overridden").help
    cured = profile(base={**GPU})
    cured["kubespawner_override"]["environment"] = {"NVIDIA_VISIBLE_DEVICES": None}
    assert loud(hub(SMALL, cured, singleuser={"extraEnv": {"NVIDIA_VISIBLE_DEVICES": "void"}})) == []


def test_the_hub_s_own_image_counts():
    image = {"name": "lab/torch", "tag": "latest"}
    assert marked(only(hub(SMALL, profile(), singleuser={"image": image}), "floating-image-tag").mark) == '"latest"'
    assert loud(hub(SMALL, profile(), singleuser={"image": {**image, "tag": "${tag}"}})) == []
