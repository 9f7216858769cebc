"""Tell from a file's content what it is, and hand it to the reader for that format."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from gpu_profiles.located import Opaque, dig
from gpu_profiles.phrases import kind_of
from gpu_profiles.readers.documents import Document, parse
from gpu_profiles.readers.hub import NEBARI, NODES, Z2JH, Hub
from gpu_profiles.readers.nodes import Nodes, read_node_file, resolve
from gpu_profiles.readers.remarks import ERROR, Remark, not_checked
from gpu_profiles.readers.scalars import HELM, YAML_1_2
from gpu_profiles.readers.source import Source

_NEBARI_KEYS = (
    "project_name",
    "nebari_version",
    "qhub_version",
    "amazon_web_services",
    "google_cloud_platform",
)


def format_of(data: Any) -> str | None:
    if not isinstance(data, dict):
        return None
    sections = (
        dig(data, "azure", "node_groups"),
        dig(data, "profiles", "jupyterlab"),
        dig(data, "profiles", "dask_worker"),
    )
    if any(key in data for key in _NEBARI_KEYS) or any(section is not None for section in sections):
        return NEBARI
    if "node_groups" in data:
        return NODES
    from gpu_profiles.readers.z2jh import values_path

    return None if values_path(data) is None else Z2JH


def load(source: Source, *, as_values: bool = False) -> list[Document]:
    """A file's documents, each in the YAML dialect of the tool that reads it. Raises Unreadable."""
    # The guess saves parsing twice; the content has the last word.
    dialect = HELM if as_values or not re.search("node_groups|project_name|jupyterlab:", source.text) else YAML_1_2
    documents = parse(source, dialect)
    if not as_values and dialect.is_helm != any(format_of(document.data) == Z2JH for document in documents):
        documents = parse(source, YAML_1_2 if dialect.is_helm else HELM)
    return documents


def _document_remarks(document: Document) -> Iterator[Remark]:
    is_nebari = format_of(document.data) == NEBARI
    if document.template_logic:
        return  # both branches of a condition may set a key
    for place, earlier in document.duplicates:
        yield Remark(
            "duplicate-key",
            f"the key `{place.key}` is given twice",
            place,
            "merge the two, or remove one",
            related=[(earlier, "first given here")],
            note="Nebari refuses the file"
            if is_nebari
            else "the last one wins, and the first is dropped without a word",
            severity=ERROR if is_nebari else "",
            at_key=True,
        )


def _not_understood(source: Source, documents: Sequence[Document], expected: str) -> Exception:
    if not documents:
        return source.unreadable(f"the file is empty; expected {expected}")
    data = documents[0].data
    if isinstance(data, Opaque) or dig(data, "sops"):
        return source.unreadable("the file is encrypted or a template; decrypt or render it first")
    found = "no key that is known here" if isinstance(data, dict) else kind_of(data)
    return source.unreadable(f"expected {expected}, but found {found}", documents[0].place.start)


def _nodes_in(document: Document) -> Nodes | None:
    kind = format_of(document.data)
    if kind == NEBARI:
        from gpu_profiles.readers.nebari.groups import read_groups
        from gpu_profiles.readers.nebari.releases import release_of

        return read_groups(document.data, release_of(document.data))
    return read_node_file(document) if kind == NODES else None


def _nodes_in_all(documents: Sequence[Document], nodes: Nodes | None = None) -> Nodes | None:
    for document in documents:
        if found := _nodes_in(document):
            nodes = (nodes or Nodes()).plus(found).plus(Nodes(remarks=list(_document_remarks(document))))
    return nodes


def read_nodes(sources: Sequence[Source]) -> Nodes | None:
    """The node groups of some files together. Raises Unreadable for a file that has none."""
    nodes = None
    for source in sources:
        documents = load(source)
        if not (found := _nodes_in_all(documents)):
            raise _not_understood(source, documents, "node groups")
        nodes = (nodes or Nodes()).plus(found)
    return nodes


def _finished(hub: Hub, documents: Sequence[Document]) -> Hub:
    remarks = [*hub.remarks, *(remark for document in documents for remark in _document_remarks(document))]
    if logic := next(filter(None, (document.template_logic for document in documents)), None):
        remarks.append(
            not_checked(
                "what the template logic in this file adds or removes",
                logic,
                "render the file, and lint the result",
            )
        )
    return hub._replace(remarks=remarks, undecided=logic or hub.undecided)


def read_layered(sources: Sequence[Source], nodes: Nodes | None, complete: bool = True) -> Hub:
    """One hub from Helm values files, later ones over earlier ones. Raises Unreadable."""
    from gpu_profiles.readers.z2jh import read_values

    documents = []
    for source in sources:
        for document in load(source, as_values=True):
            if not isinstance(document.data, dict) or format_of(document.data) in (NEBARI, NODES):
                raise source.unreadable("-f takes Helm values; give other files without it, or with --nodes")
            documents.append(document)
    if all(format_of(document.data) is None for document in documents):
        raise _not_understood(sources[-1], load(sources[-1]), "z2jh values")
    return _finished(read_values(documents, nodes, complete), documents)


def read_hubs(source: Source, nodes: Nodes | None, complete: bool = True) -> list[Hub]:
    """What a file describes; usually one hub. Raises Unreadable if that is nothing known."""
    documents = load(source)
    of_kind = {kind: [each for each in documents if format_of(each.data) == kind] for kind in (NEBARI, Z2JH, NODES)}
    nodes = _nodes_in_all(of_kind[NODES], nodes)
    hubs = []
    for document in of_kind[NEBARI]:
        from gpu_profiles.readers.nebari.hub import read_nebari

        hubs.append(_finished(read_nebari(document, nodes, complete), [document]))
    if of_kind[Z2JH]:
        from gpu_profiles.readers.z2jh import read_values

        hubs.append(_finished(read_values(of_kind[Z2JH], nodes, complete), of_kind[Z2JH]))
    if not hubs and of_kind[NODES] and nodes:
        settings, remarks = resolve(nodes, complete, of_kind[NODES][0].place)
        hubs.append(Hub(NODES, of_kind[NODES][0].place, settings.cluster, remarks, options=nodes.config))
    if not hubs:
        raise _not_understood(source, documents, "a Nebari config, z2jh values or node groups")
    return hubs
