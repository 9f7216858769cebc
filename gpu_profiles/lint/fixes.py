"""Apply the edits of findings, and prove each result before it is kept."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import Any

from gpu_profiles.lint.findings import Finding
from gpu_profiles.lint.run import Inputs, lint
from gpu_profiles.lint.splices import CannotEdit, Splice, resolve, splices
from gpu_profiles.located import Path, Place, dig, plain
from gpu_profiles.readers.documents import Document
from gpu_profiles.readers.recognise import load
from gpu_profiles.readers.remarks import Edit
from gpu_profiles.readers.source import Source, Unreadable

_MOST_PASSES = 20


def obstacle_to_fix(finding: Finding) -> str | None:
    """Why a finding's edits will not be made, if they will not."""
    try:
        for edit in finding.edits:
            splices(edit)
    except CannotEdit as error:
        return str(error)
    return None


def _document_index(documents: Sequence[Document], place: Place) -> int:
    return max(index for index, document in enumerate(documents) if document.place.start <= place.key_start)


def _apply_at(data: Any, path: Path, action: str, value: Any) -> None:
    for key in path[:-1]:
        if dig(data, key) is None:
            data[key] = {}
        data = data[key]
    data[path[-1]] = [*(dig(data, path[-1]) or ()), value] if action == "append" else value


def _apply_to_data(data: Any, edit: Edit) -> None:
    path: Path = (*edit.place.path, *edit.path)
    if edit.action == "add":
        for key, value in edit.value.items():
            _apply_at(data, (*path, key), "set", value)
    elif edit.action == "move":
        _apply_at(data, path, "set", dig(data, *edit.value.path[:-1]).pop(edit.value.key))
    elif edit.action == "remove":
        del dig(data, *path[:-1])[path[-1]]
    elif edit.action == "rename":
        _apply_at(data, (*path[:-1], edit.value), "set", dig(data, *path[:-1]).pop(path[-1]))
    else:
        _apply_at(data, path, edit.action, edit.value)


def spliced(source: Source, changes: Sequence[Splice]) -> Source:
    parts, done = [], 0
    # At one spot, what was added to an inner block has to come before what was added around it.
    for start, end, text in sorted(
        changes, key=lambda each: (each.start, each.end, len(each.text.lstrip()) - len(each.text))
    ):
        if start < done:
            raise CannotEdit("two changes overlap")
        parts += [source.text[done:start], text]
        done = end
    return source.with_text("".join([*parts, source.text[done:]]))


def edited(source: Source, edits: Sequence[Edit], *, as_values: bool = False) -> Source:
    """The file with the edits made. Raises CannotEdit unless it then holds exactly the data that they mean."""
    documents, edits = load(source, as_values=as_values), joined(edits)
    result = spliced(source, [splice for edit in edits for splice in splices(edit)])
    expected = [plain(document.data) for document in documents]
    try:
        for edit in edits:
            _apply_to_data(expected[_document_index(documents, edit.place)], edit)
        after = load(result, as_values=as_values)
        result.encode()
    except (Unreadable, UnicodeError, LookupError, TypeError, AttributeError):
        raise CannotEdit("the result would not be valid") from None
    duplicates = [sum(len(each.duplicates) for each in side) for side in (documents, after)]
    if [plain(document.data) for document in after] != expected or duplicates[1] > duplicates[0]:
        raise CannotEdit("the change would have other effects")
    return result


def _one_pass(source: Source, findings: Sequence[Finding], as_values: bool) -> tuple[Source, int]:
    """Make the fixes that do not get in each other's way; the others wait for the next pass."""
    ready: list[list[Edit]] = []
    claimed: set[int] = set()
    for finding in findings:
        edits = [edit for edit in finding.edits if edit.place.source is source]
        if not edits or obstacle_to_fix(finding):
            continue
        touched = {id(resolve(edit)[0]) for edit in edits}
        if claimed.isdisjoint(touched):
            ready.append(edits)
            claimed |= touched
    for batch in [ready, *([edits] for edits in ready if len(ready) > 1)] if ready else ():
        try:
            return edited(source, [edit for edits in batch for edit in edits], as_values=as_values), len(batch)
        except CannotEdit:
            continue
    return source, 0


def joined(edits: Sequence[Edit]) -> list[Edit]:
    """The edits, with those that add keys to the same map made into one."""
    additions: dict[Place, dict[Any, Any]] = {}
    others = []
    for edit in edits:
        place, path = resolve(edit)
        if path and edit.action in ("set", "append"):
            _apply_at(additions.setdefault(place, {}), path, edit.action, edit.value)
        else:
            others.append(edit)
    return [*others, *(Edit("add", place, (), entries) for place, entries in additions.items())]


def fix(inputs: Inputs, enabled: Collection[str]) -> tuple[Inputs, int]:
    """The inputs with every safe fix made, and how many that was. Node files are left alone."""
    total = 0
    for _ in range(_MOST_PASSES):
        findings = lint(inputs, enabled).findings
        files = [_one_pass(source, findings, as_values=False) for source in inputs.files]
        layers = [_one_pass(source, findings, as_values=True) for source in inputs.layers]
        if not (count := sum(made for _, made in (*files, *layers))):
            break
        inputs = inputs._replace(files=[source for source, _ in files], layers=[source for source, _ in layers])
        total += count
    return inputs, total


def write_atomically(source: Source) -> None:
    """Replace a file in one step, keeping its mode, its owner where allowed, and any link to it."""
    from contextlib import suppress
    from tempfile import mkstemp

    path = os.path.realpath(source.name)
    before = os.stat(path)
    if not before.st_mode & 0o222:
        raise PermissionError(13, "the file is read-only")
    handle, temporary = mkstemp(dir=os.path.dirname(path), prefix=".gpu-profiles-")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(source.encode())
            file.flush()
            os.fsync(handle)
        with suppress(OSError, AttributeError):
            os.chown(temporary, before.st_uid, before.st_gid)
        os.chmod(temporary, before.st_mode & 0o7777)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
