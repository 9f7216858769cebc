"""What Kubernetes accepts as the name of a label, a resource or a volume."""

from __future__ import annotations

import re
from functools import lru_cache

_WORD = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"

LABEL_VALUE_RULE = "at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end"


@lru_cache(maxsize=1024)
def is_label_value(text: str) -> bool:
    return not text or bool(re.fullmatch(_WORD, text, re.ASCII))


@lru_cache(maxsize=1024)
def is_dns_label(text: str) -> bool:
    return bool(re.fullmatch(_DNS_LABEL, text))


@lru_cache(maxsize=1024)
def is_qualified_name(text: str) -> bool:
    domain, slash, name = text.rpartition("/")
    if slash and (len(domain) > 253 or not all(map(is_dns_label, domain.split(".")))):
        return False
    return bool(name) and is_label_value(name)


def is_extended_resource(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name
