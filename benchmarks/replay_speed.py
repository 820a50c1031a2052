"""How long 1,024 ranks take to replay for 100 steps, after the default warm-up.

The target is a minute. Run it on an otherwise idle machine.
"""

import resource
import statistics
import time

from replay_grid import TRAINING, Replayer, argument_parser


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--train", nargs="+", choices=TRAINING, default=["ddp-a100", "ddp-mi300x"])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    replayer = Replayer(arguments, ["--policy", "predictive", "--ranks", "1024", "--steps", "100"])
    for train in arguments.train:
        seconds = []
        for _ in range(arguments.repeats):
            start = time.perf_counter()
            replayer.run(train, "qwen")
            seconds.append(time.perf_counter() - start)
        print(
            f"{train} with qwen: {statistics.median(seconds):.1f} s"
            f" ({min(seconds):.1f} to {max(seconds):.1f} in {len(seconds)} runs)",
            flush=True,
        )
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20:.1f} GiB")


if __name__ == "__main__":
    main()
