"""The gateway under more load than it can serve."""

import asyncio
import collections
import contextlib
import json
import re
import resource
from pathlib import Path

import pytest
from gateway_rig import Gateway
from harness import wait_until

CONNECTIONS, REQUESTS_EACH = 1000, 2
SLOW_SENDERS, SLOW_READERS = 50, 20
MIB = 1 << 20


def peak_memory(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) << 10


def assert_grew_less_than(limit, process, before):
    # A sanitizer keeps freed memory, and a shadow of the rest.
    if not re.search(rb"__[at]san_init", Path(f"/proc/{process.pid}/exe").read_bytes()):
        assert peak_memory(process) - before < limit


@pytest.fixture
def many_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 4096:
        pytest.skip(f"only {hard} files may be open")
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


async def converse(gateway, number, everyone_is_here, answers):
    """Notes each request's status, and checks that nothing else comes."""
    incoming, outgoing = await asyncio.open_connection("127.0.0.1", gateway.port)
    await everyone_is_here()
    for turn in range(REQUESTS_EACH):
        name = f"{number}.{turn}"
        ending = "Connection: close\r\n" if turn == REQUESTS_EACH - 1 else ""
        head = f"POST /?until=go HTTP/1.1\r\nRequest-Id: {name}\r\n{ending}Content-Length: 4096"
        request = head.encode() + b"\r\n\r\n" + bytes(4096)
        stride = 100 if number < SLOW_SENDERS else len(request)
        for at in range(0, len(request), stride):
            outgoing.write(request[at : at + stride])
            await asyncio.sleep(0.005)
        head = await incoming.readuntil(b"\r\n\r\n")
        body = await incoming.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1]))
        answers[name] = int(head.split()[1])
        if answers[name] == 200:
            assert json.loads(body)["id"] == name
    assert await incoming.read() == b""
    outgoing.close()


async def crowd(gateway, meanwhile):
    answers, arrived, all_here = {}, [], asyncio.Event()

    async def everyone_is_here():
        arrived.append(None)
        if len(arrived) == CONNECTIONS:
            all_here.set()
        await all_here.wait()

    talks = (converse(gateway, number, everyone_is_here, answers) for number in range(CONNECTIONS))
    await asyncio.gather(*talks, asyncio.to_thread(meanwhile))
    return answers


def test_every_request_gets_one_answer(node, many_files):
    flags = ("--replicas", 2, "--max-queue", 600, "--client-timeout", "10m")
    gateway = Gateway(node, *flags, ready=2)
    before = peak_memory(gateway.process)
    # More than the replicas take at a time, and never read.
    readers = [gateway.ask("/large?mib=1000", f"slow{each}") for each in range(SLOW_READERS)]
    wait_until(lambda: len(gateway.seen()) == SLOW_READERS, "every slow reader to be served")
    gateway.wait_for(in_flight=0)
    fatal = gateway.ask("/?until=kill&die=1", "fatal")
    gateway.wait_until_seen("fatal")

    def kill_a_busy_replica():
        wait_until(lambda: gateway.wait_for(queued=600, in_flight=16)["refused"], "an overload")
        assert gateway.get("/readyz").status == 200
        gateway.release("kill")
        assert fatal.answer().status == 502
        gateway.release()

    answers = asyncio.run(crowd(gateway, kill_a_busy_replica))

    assert len(answers) == CONNECTIONS * REQUESTS_EACH
    times_seen = collections.Counter(gateway.seen())
    allowed = {200: {1}, 502: {0, 1}, 503: {0}}
    assert all(times_seen[name] in allowed[status] for name, status in answers.items())
    totals = collections.Counter(answers.values())
    assert totals[200] >= 500 and totals[502] > 0 and totals[503] > 0, totals
    for client in (*readers, fatal):
        client.close()
    shown = gateway.wait_for(local=totals[200], refused=totals[503], connections=0, in_flight=0)
    assert shown["failed"] + shown["cancelled"] == totals[502] + 1 + SLOW_READERS
    assert_grew_less_than(64 * MIB, gateway.process, before)


def test_large_bodies_share_a_budget(node):
    gateway = Gateway(node, server=["loading"], ready=0)
    before = peak_memory(gateway.process)
    body = bytes(60 * MIB)
    waiting = []
    for count in range(1, 5):
        waiting.append(gateway.ask("/", body=body))
        gateway.wait_for(queued=count)
    for _ in range(3):
        assert gateway.post("/", body=body).status == 503
    waiting.append(gateway.ask("/", body=b"small"))
    gateway.wait_for(queued=5, refused=3)
    assert_grew_less_than(400 * MIB, gateway.process, before)

    for client in waiting:
        client.close()
    gateway.wait_for(cancelled=5)
    with contextlib.closing(gateway.ask("/", body=body)):
        gateway.wait_for(queued=1)


def test_clients_beyond_the_limit_take_the_place_of_idle_ones(node):
    gateway = Gateway(node, "--max-connections", 2, "--client-timeout", "10m")
    with gateway.connect() as first, gateway.connect():
        first.settimeout(60)  # Less than any idle connection is given.
        assert gateway.post("/").status == 200
        assert first.recv(1) == b""
