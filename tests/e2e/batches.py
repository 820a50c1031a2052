"""Writes batch files, runs `specinf batch` on them, and reads the results."""

import json
import sys

from harness import PROGRAMS


def request(name, **body):
    return {
        "custom_id": name,
        "method": "POST",
        "url": "/v1/chat/completions",
        "body": {"name": name, **body},
    }


def names(count):
    return [f"item-{number}" for number in range(count)]


def ids(records):
    return sorted(each["custom_id"] for each in records)


class Batch:
    def __init__(self, node):
        self.node = node
        self.file, self.out = node.logs / "in.jsonl", node.logs / "out"
        self.log = node.logs / "seen.txt"
        self.server = [sys.executable, "-S", PROGRAMS / "batch_server.py", "{port}", self.log]

    def write(self, lines):
        """Each is a request, or bytes to stand as they are."""
        texts = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in lines]
        self.file.write_bytes(b"".join(text + b"\n" for text in texts))

    def words(self, *flags):
        now = ("--device", "cpu", "--standalone", "--gate-only")
        return ("batch", self.file, "--out", self.out, *now, *flags, "--", *self.server)

    def start(self, *flags, **options):
        return self.node.start(*self.words(*flags), **options)

    def run(self, *flags, status=0, **options):
        process = self.start(*flags, **options)
        assert process.wait(180) == status, process.err
        return process

    def records(self, kind="output"):
        """The complete lines of every shard."""
        texts = [file.read_bytes() for file in sorted(self.out.glob(f"{kind}*.jsonl"))]
        return [json.loads(line) for text in texts for line in text.split(b"\n")[:-1]]

    def by_id(self, kind="output"):
        return {each["custom_id"]: each for each in self.records(kind)}

    def seen(self):
        """The server's process id and the request's name, for each call so far."""
        lines = self.log.read_text().split("\n")[:-1] if self.log.exists() else []
        return [(int(pid), name) for pid, name in (line.split(" ", 1) for line in lines)]

    def calls(self, name):
        return sum(each == name for _, each in self.seen())
