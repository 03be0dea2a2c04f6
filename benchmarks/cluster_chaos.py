"""Kill and freeze every member of a cluster in turn. The test suite runs a short form of this.

python -m benchmarks.cluster_chaos [--seed N] [--urls N] [--seconds N] [--keep DIR]
"""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from tests.kit.chaos import run_chaos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--urls", type=int, default=60)
    parser.add_argument("--seconds", type=float, default=8, help="how long each fault lasts")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run = run_chaos(
            options.keep or Path(folder),
            seed=options.seed,
            urls=options.urls,
            fault_seconds=options.seconds,
            every_member=True,
        )
        report = asyncio.run(run)
    print(f"{len(report.faults)} faults: {', '.join(report.faults)}")
    print(f"{report.answers.total():,} requests, {report.changes} changes")
    for name, count in [*report.answers.most_common(), *sorted(report.events.items())]:
        print(f"{count:8,}  {name}")
    print(f"longest that a wrong page was served: {report.longest_wrong:.2f} s")
    print(f"{len(report.violations)} violations", *report.violations, sep="\n")
    sys.exit(bool(report.violations))


if __name__ == "__main__":
    main()
