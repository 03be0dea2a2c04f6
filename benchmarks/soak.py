"""Run `prerender up` under traffic, changes and kills, and check the invariants from outside.

python -m benchmarks.soak [--minutes N] [--seed N] [--keep DIR]
"""

import argparse
import asyncio
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.soak_growth import levels
from benchmarks.soak_invariants import CHECKS, longest_wrong
from benchmarks.soak_run import soak

EXAMPLES = 3


def describe(record) -> None:
    def tally(title, names):
        counts = Counter(names)
        parts = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
        print(f"{counts.total():,} {title}: {parts}")

    tally(
        "requests", (a.source or ("passed" if a.is_untouched else "broken") for a in record.answers)
    )
    tally("results", (event["outcome"] for event in record.logged("result")))
    tally("kills", (kind for kind, _ in record.kills))
    tally("troubles", (kind for kind, *_ in record.troubles))
    print(f"{len(record.logged('change_found')):,} changes reported or found")
    print(f"longest that a wrong page was served: {longest_wrong(record):.2f} s")
    print(f"longest stall of a loop: {max(e['max_ms'] for e in record.logged('loop_lag'))} ms")


def judge_invariants(record) -> bool:
    """A check that had nothing to examine has shown nothing, and fails."""
    print(f"\n{'':46}{'examined':>10}{'violated':>10}")
    verdicts = []
    for name, check in CHECKS.items():
        findings = list(check(record))
        violations = list(filter(None, findings))
        print(f"{name:46}{len(findings):10,}{len(violations):10,}")
        for violation in violations[:EXAMPLES] if findings else ["the run never tested this"]:
            print(f"    {violation[:300]}")
        verdicts.append(findings and not violations)
    return all(verdicts)


def judge_growth(windows) -> bool:
    print(f"\n{'Medians; sizes in MB':26}{'before kills':>14}{'after kills':>14}{'at the end':>12}")
    rows = list(levels(windows))
    for name, (before, after, end), is_level in rows:
        print(f"{name:26}{before:14.4g}{after:14.4g}{end:12.4g}{'' if is_level else '  GROWS'}")
    return all(is_level for *_, is_level in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the log and data")
    options = parser.parse_args()
    if options.minutes < 1:
        parser.error("--minutes must be 1 or more")
    if options.keep and options.keep.exists():
        parser.error(f"--keep: {options.keep} already exists")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        record, windows = asyncio.run(soak(folder, options.minutes * 60, options.seed))
    describe(record)
    passed = all([judge_invariants(record), judge_growth(windows)])
    print("\npassed" if passed else "\nFAILED")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
