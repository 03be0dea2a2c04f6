"""Time `prerender replay` on a synthetic week of crawlers asking for dead URLs.

    python benchmarks/replay.py [--days 7] [--per-day 790000] [--logs FOLDER]

The traffic is invented: four nodes, a long tail of dead URLs, and a few that come back to life.
It measures the command, and says nothing of what a policy would save on a real site.
"""

import argparse
import gzip
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

START = 1_799_971_200  # 2027-01-15T00:00:00Z
DAY = 86_400
NODES = 4
URLS = 600_000
REVIVING = 100  # one URL in this many comes back at some time in the week
AGENTS = (
    "Mozilla/5.0 (Linux; Android 6.0.1; Nexus 5X Build/MMB29P) AppleWebKit/537.36 (KHTML, like "
    "Gecko) Chrome/141.0.0.0 Mobile Safari/537.36 (compatible; Googlebot/2.1; "
    "+http://www.google.com/bot.html)",
    "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)",
    "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2)",
)


def generate(files: list[Path], days: int, per_day: int) -> None:
    chance = random.Random(1).random
    with ExitStack() as stack:
        logs = [stack.enter_context(gzip.open(file, "wt", compresslevel=1)) for file in files]
        for second in range(days * DAY):
            stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(START + second))
            for _ in range((second + 1) * per_day // DAY - second * per_day // DAY):
                product = int(URLS * chance() ** 3)
                is_back = product % REVIVING == 1 and second > product * 7919 % (days * DAY)
                query = "?size=m&colour=red" if product % 10 == 0 else ""
                logs[int(chance() * NODES)].write(
                    f'192.0.2.7 - - [{stamp}] "GET /product/{product}/linen-shirt{query} HTTP/1.1" '
                    f'{200 if is_back else 404} 5120 "-" "{AGENTS[int(chance() * len(AGENTS))]}"\n'
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--per-day", type=int, default=790_000)
    parser.add_argument("--logs", type=Path, help="keep the generated logs here, and reuse them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.logs or Path(scratch)
        folder.mkdir(exist_ok=True)
        files = [folder / f"node{n}-{options.days}x{options.per_day}.log.gz" for n in range(NODES)]
        if not all(file.exists() for file in files):
            generate(files, options.days, options.per_day)
        started = time.monotonic()
        replay = subprocess.Popen([sys.executable, "-m", "prerender_cli", "replay", *files])
        _, status, usage = os.wait4(replay.pid, 0)
        if status:
            sys.exit("the replay failed")
    print(
        f"\n{time.monotonic() - started:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
        f"{usage.ru_maxrss / 1024:.0f} MB in the largest process"
    )


if __name__ == "__main__":
    main()
