"""Findings as annotations in GitHub Actions."""

from __future__ import annotations

from gpu_profiles.lint.reporters.text import summary
from gpu_profiles.lint.run import Result
from gpu_profiles.terminal import printable

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


def _data(text: str) -> str:
    return printable(text).replace("%", "%25")


def _command(name: str, lines: list[str], **properties: object) -> str:
    pairs = (f"{key}={_data(str(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items())
    return f"::{name} {','.join(pairs)}::{'%0A'.join(_data(line) for line in lines if line)}\n"


def render(result: Result) -> str:
    commands = []
    for finding in result.findings:
        line, column = finding.mark.position
        lines = [finding.message, *finding.notes, finding.help and f"help: {finding.help}"]
        commands.append(
            _command(
                _COMMANDS[finding.severity],
                lines,
                file=finding.mark.source.name,
                line=line,
                col=column,
                title=finding.rule,
            )
        )
    for failure in result.failures:
        line, column = failure.position or (1, 1)
        commands.append(
            _command("error", [failure.reason], file=failure.file, line=line, col=column, title="unreadable")
        )
    return "".join(commands) + summary(result) + "\n"
