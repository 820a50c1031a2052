"""Writes the report, with nothing in it that tells whose machine it was."""

import contextlib
import getpass
import json
import re
import socket
from pathlib import Path
from typing import Any

NAME = "gpu-check-report"
PRIVATE = {
    r"(?<![\w/])/(?:[^\s/'\"]+/)+": ".../",  # Leaves a path's last part.
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": "<uuid>",
    r"\b\d{1,3}(\.\d{1,3}){3}\b": "<address>",
}


def own_names() -> dict[str, str]:
    host = socket.gethostname()
    names = {host: "<host>", host.split(".")[0]: "<host>"}
    with contextlib.suppress(KeyError, OSError):  # A container's user may have no name.
        names[getpass.getuser()] = "<user>"
    return names


def anonymous(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: anonymous(each) for key, each in value.items()}
    if isinstance(value, list):
        return [anonymous(each) for each in value]
    if not isinstance(value, str):
        return value
    with contextlib.suppress(RuntimeError):
        if len(home := str(Path.home())) > 1:
            value = value.replace(home, "/home")
    for pattern, stand_in in PRIVATE.items():
        value = re.sub(pattern, stand_in, value)
    for name, stand_in in own_names().items():
        value = (
            re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", stand_in, value) if name else value
        )
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", value)


def headline(document: dict[str, Any]) -> str:
    verdicts = [check["verdict"] for check in document["checks"]]
    counts = ", ".join(f"{verdicts.count(each)} {each}" for each in dict.fromkeys(verdicts))
    where = f"On {document['gpu']}" if document["gpu"] else "No GPU was found, so few checks ran"
    return f"{where}: {counts}."


def as_markdown(document: dict[str, Any]) -> str:
    lines = ["# specinf GPU check", "", headline(document), ""]
    lines += [f"- {name}: {value}" for name, value in document["system"].items()]
    lines += ["", "| Check | Verdict | Seconds | Finding |", "|---|---|---|---|"]
    for check in document["checks"]:
        finding = check["summary"].split("\n")[0].replace("|", "\\|").replace("<", "&lt;")
        lines.append(f"| {check['name']} | {check['verdict']} | {check['seconds']} | {finding} |")
    for check in document["checks"]:
        details = check["summary"].split("\n")[1:]
        if check["figures"]:
            details += json.dumps(check["figures"], indent=2).split("\n")
        if details:
            lines += ["", f"## {check['name']}", "", *(f"    {line}" for line in details)]
    return "\n".join(lines) + "\n"


def write(document: dict[str, Any], folder: Path) -> None:
    (folder / f"{NAME}.json").write_text(json.dumps(document, indent=2) + "\n")
    (folder / f"{NAME}.md").write_text(as_markdown(document), encoding="utf-8")
