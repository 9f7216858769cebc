"""Names for URLs and forms."""

from __future__ import annotations

import re


def kubespawner_slug(display_name: str) -> str:
    """The slug that KubeSpawner gives a profile that has none."""
    if display_name.isascii() and not re.search(r"&|\d,\d", display_name):
        return re.sub("[^a-z0-9]+", "-", display_name.lower()).strip("-")
    import slugify  # slow to import, and most names do without it

    return str(slugify.slugify(display_name))


def distinct_slug(name: str) -> str:
    """A slug that depends on this name alone, and that no other name gets."""
    slug = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")
    if slug == name:
        return slug
    from zlib import crc32

    return f"{slug}-{crc32(name.encode(errors='replace')):08x}".lstrip("-")
