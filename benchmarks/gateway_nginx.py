"""The gateway against nginx as a reverse proxy, with wrk over loopback.

Both have one thread on the same core, and keep their connections to the same back end: another
nginx, which answers a small POST at once. It and wrk run on another core. The gateway has its
default options, so it queues all but 8 of the requests. The three routes take turns.
"""

import argparse
import contextlib
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "e2e"))

from harness import ROOT, free_port

NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
CONFIGURATION = """
daemon off; master_process off; error_log stderr; pid NAME.pid;
events { worker_connections 4096; }
http {
  access_log off; keepalive_requests 1000000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
  scgi_temp_path .;
  SERVER
}
"""
BACK_END = """server { listen 127.0.0.1:PORT; return 200 '{"label":"POSITIVE","score":0.99}'; }"""
PROXY = """
  upstream model { server 127.0.0.1:BACK; keepalive 256; keepalive_requests 1000000000; }
  server { listen 127.0.0.1:PORT; location / {
    proxy_pass http://model; proxy_http_version 1.1; proxy_set_header Connection "";
    proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; } }
"""
SCRIPT = """
wrk.method = "POST"
wrk.body = '{"model":"m","prompt":"A warm and clever film.","stream":false}'
wrk.headers["Content-Type"] = "application/json"
function done(all, latency)
  local e = all.errors
  print("result", all.requests / all.duration * 1e6, latency:percentile(50),
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


def configuration(name: str, server: str) -> str:
    return CONFIGURATION.replace("NAME", name).replace("SERVER", server)


@contextlib.contextmanager
def running(command: list[object], folder: Path, log: str) -> Iterator[None]:
    env = {**os.environ, "SPECINF_DIR": str(folder / "run")}
    with (folder / log).open("w") as errors:
        process = subprocess.Popen(list(map(str, command)), cwd=folder, env=env, stderr=errors)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def port_in(log: Path, pattern: str) -> int:
    for _ in range(600):
        if found := re.search(pattern, log.read_text()):
            return int(found[1])
        time.sleep(0.05)
    sys.exit(f"the gateway did not start:\n{log.read_text()}")


@contextlib.contextmanager
def routes(specinf: Path, folder: Path, proxy_core: int) -> Iterator[dict[str, int]]:
    """The port of each way to the back end, which stays on this process's core."""
    (own_core,) = os.sched_getaffinity(0)
    (folder / "back.in").write_text(configuration("back", BACK_END))
    nginx = [NGINX, "-e", "stderr", "-p", ".", "-c"]
    fill_in_port = 'sed "s/PORT/$0/" back.in > back.conf && exec "$@"'
    back_end = ["sh", "-c", fill_in_port, "{port}", "taskset", "-c", own_core, *nginx, "back.conf"]
    online = [specinf, "online", "--listen", 0, "--standalone", "--device", "cpu", "--gate-only"]
    pinned = ["taskset", "-c", proxy_core]
    with running([*pinned, *online, "--", *back_end], folder, "gateway.log"):
        ports = {
            "direct": port_in(folder / "gateway.log", r":(\d+) is ready"),
            "nginx": free_port(),
            "specinf": port_in(folder / "gateway.log", r"listening on \S+:(\d+)"),
        }
        proxy = PROXY.replace("BACK", str(ports["direct"])).replace("PORT", str(ports["nginx"]))
        (folder / "proxy.conf").write_text(configuration("proxy", proxy))
        with running([*pinned, *nginx, "proxy.conf"], folder, "proxy.log"):
            time.sleep(1)
            yield ports


def load(port: int, connections: int, seconds: int, script: Path) -> tuple[float, float]:
    """Requests a second, and the median latency in microseconds."""
    wrk = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", str(script)]
    url = f"http://127.0.0.1:{port}/v1/completions"
    report = subprocess.run([*wrk, url], capture_output=True, text=True, check=True).stdout
    rate, median, errors = map(float, report.rpartition("result")[2].split())
    if errors:
        sys.exit(f"requests failed:\n{report}")
    return rate, median


def spread(values: list[float], digits: int) -> str:
    middle, least, most = statistics.median(values), min(values), max(values)
    return f"{middle:.{digits}f} ({least:.{digits}f} to {most:.{digits}f})"


def compare(
    ports: dict[str, int], connections: int, options: argparse.Namespace, script: Path
) -> None:
    rounds = [
        {name: load(port, connections, options.seconds, script) for name, port in ports.items()}
        for _ in range(options.rounds)
    ]
    print(f"{connections} connection(s); median and range of {options.rounds} rounds")
    for name in ports:
        rates, medians = ([each[name][column] for each in rounds] for column in (0, 1))
        print(f"  {name:8} {spread(rates, 0)} requests/s, median latency {spread(medians, 0)} us")
    carried = [each["specinf"][0] / each["nginx"][0] for each in rounds]
    added = [
        (each["specinf"][1] - each["direct"][1]) / max(each["nginx"][1] - each["direct"][1], 1)
        for each in rounds
    ]
    print(f"  specinf / nginx: requests {spread(carried, 2)}, added latency {spread(added, 2)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--specinf", type=Path, default=ROOT / "build/main/bin/specinf")
    parser.add_argument("--connections", type=int, nargs="+", default=[1, 64])
    parser.add_argument("--seconds", type=int, default=3, help="for each route in each round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if not NGINX or not shutil.which("wrk"):
        print("skipped: this needs nginx and wrk: sudo apt-get install nginx-light wrk")
        return

    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[0]})
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        script = Path(name) / "post.lua"
        script.write_text(SCRIPT)
        with routes(options.specinf.resolve(), Path(name), cores[-1]) as ports:
            for connections in options.connections:
                compare(ports, connections, options, script)


if __name__ == "__main__":
    main()
