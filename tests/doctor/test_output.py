import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_profiles.doctor.output import safe

NAMES = st.sampled_from(["JUPYTERHUB_API_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "NVIDIA_API_KEY", "db_pass"])
# The digit keeps a secret from being a part of "[hidden]".
SECRETS = st.text(string.ascii_letters + string.punctuation, min_size=8, max_size=60).map("7{}".format)


@given(NAMES, SECRETS, st.integers(0, 720), st.sampled_from([str, repr]))
def test_no_secret_of_the_environment_is_shown_even_in_part(name, secret, padding, quoted):
    shown = safe(f"{'é' * padding} {quoted(secret)} was refused", {name: secret})
    assert secret[:6] not in shown
    assert padding > 600 or "[hidden]" in shown


@given(st.text())
def test_any_text_becomes_one_harmless_line(text):
    shown = safe(f"{text}\x1b[2J\r\n##[error]\u202e{text}", {})
    assert shown.isprintable()
    assert "##[" not in shown


@pytest.mark.parametrize(
    ("text", "environ", "shown"),
    [
        ("GET https://name:p@ss@127.0.0.1/simple", {}, "GET https://[hidden]@127.0.0.1/simple"),
        ("/api?token=abc&page=2", {}, "/api?token=[hidden]&page=2"),
        ("Authorization: token abc", {}, "Authorization: token [hidden]"),
        (f"read hf_{'x' * 30} from a file", {}, "read [hidden] from a file"),
        ("got 0123456789abcdef", {"WEATHER": "0123456789abcdef"}, "got [hidden]"),
        ("bad line: second-line", {"SSH_KEY": "first-line\nsecond-line"}, "bad line: [hidden]"),
        ("x" * 800, {}, "x" * 700 + "..."),
    ],
    ids=["url", "query", "header", "known prefix", "any name", "one line of a key", "long"],
)
def test_what_is_hidden(text, environ, shown):
    assert safe(text, environ) == shown


def test_ordinary_values_stay():
    environ = {
        "KERAS_BACKEND": "tensorflow",
        "CONDA_DEFAULT_ENV": "python311-gpu",
        "PYTORCH_VERSION": "2.8.0a0+5228986",
        "TOKENIZERS_PARALLELISM": "false",
        "CONDA_PREFIX": "/opt/conda3/envs/ml",
    }
    text = " ".join(environ.values())
    assert safe(text, environ) == text
