"""Hand each document of another tool to its reader."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from gpu_profiles.cluster.fields import Invalid
from gpu_profiles.located import Place, dig, locate
from gpu_profiles.readers.bulk import in_full
from gpu_profiles.readers.documents import Document
from gpu_profiles.readers.node_sources.collector import Collector
from gpu_profiles.readers.nodes import Nodes
from gpu_profiles.readers.tools import LIST, LIVE, tool_of, tool_of_item


@contextmanager
def refusing(place: Place) -> Iterator[None]:
    """A fault in the structure of the value at a place makes its file unreadable."""
    try:
        yield
    except Invalid as problem:
        in_full(place)
        raise place.source.unreadable(str(problem), (locate(place.value, *problem.path) or place).start) from None


def _objects(document: Document) -> Iterator[tuple[str, Place]]:
    tool = tool_of(document.data)
    if tool != LIST:
        yield str(tool), document.place
        return
    for place in document.data["items"].places.values():
        if tool := tool_of_item(place.value, dig(document.data, "kind")):
            if tool != LIVE:
                in_full(place)
            yield tool, place


def read_documents(documents: Sequence[Document]) -> Nodes:
    """All of them together, since one may refer to another. Raises Unreadable."""
    by_tool: dict[str, list[Place]] = {}
    for document in documents:
        for tool, place in _objects(document):
            by_tool.setdefault(tool, []).append(place)
    found = Collector()
    for tool, places in by_tool.items():
        import_module(f"gpu_profiles.readers.node_sources.{tool}").read(places, found)
    return found.nodes()
