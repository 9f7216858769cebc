"""Findings in SARIF 2.1.0, for code scanning."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gpu_profiles import __version__
from gpu_profiles.lint.findings import Finding, Mark
from gpu_profiles.lint.rules import RULES
from gpu_profiles.lint.run import Result


def _message(text: str) -> dict[str, str]:
    # Braces are placeholders in SARIF, and brackets make links.
    for special, escaped in (("\\", "\\\\"), ("[", "\\["), ("]", "\\]"), ("{", "{{"), ("}", "}}")):
        text = text.replace(special, escaped)
    return {"text": text}


def _location(file: str, region: dict[str, int]) -> dict[str, Any]:
    uri = Path(file).as_uri() if os.path.isabs(file) else quote(os.fsencode(Path(file).as_posix()))
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **({"region": region} if region else {})}}


def _marked(mark: Mark) -> dict[str, Any]:
    numbers = (*mark.position, *mark.source.position(mark.end))
    return _location(mark.source.name, dict(zip(("startLine", "startColumn", "endLine", "endColumn"), numbers)))


def _result(finding: Finding, rules: list[str]) -> dict[str, Any]:
    return {
        "ruleId": finding.rule,
        "ruleIndex": rules.index(finding.rule),
        "level": finding.severity,
        "message": _message(finding.message + (f"\nhelp: {finding.help}" if finding.help else "")),
        "locations": [_marked(finding.mark)],
        "relatedLocations": [
            {"id": index, **_marked(mark), **({"message": _message(mark.label)} if mark.label else {})}
            for index, mark in enumerate(finding.related)
        ],
    }


def _rule(name: str) -> dict[str, Any]:
    paragraphs = RULES[name].paragraphs
    return {
        "id": name,
        "shortDescription": _message(paragraphs[0]),
        "fullDescription": _message(" ".join(paragraphs)),
        "defaultConfiguration": {"level": RULES[name].severity},
    }


def render(result: Result) -> str:
    findings = result.findings
    rules = sorted({finding.rule for finding in findings})
    failures = [
        {
            "level": "error",
            "message": _message(each.reason),
            "locations": [_location(each.file, dict(zip(("startLine", "startColumn"), each.position or ())))],
        }
        for each in result.failures
    ]
    run = {
        "tool": {"driver": {"name": "gpu-profiles", "version": __version__, "rules": list(map(_rule, rules))}},
        "columnKind": "unicodeCodePoints",
        "invocations": [{"executionSuccessful": not failures, "toolExecutionNotifications": failures}],
        "results": [_result(finding, rules) for finding in findings],
    }
    schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"
