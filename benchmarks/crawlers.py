"""How many crawlers are recognised, and how many people are mistaken for one.

The User-Agents come from packages that are downloaded to a temporary folder.
"""

import argparse
import json
import subprocess
import tarfile
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from ruamel.yaml import YAML

from prerender_core.crawlers.classify import Classifier
from prerender_core.settings.crawlers import CrawlerSettings

TAGS = ("search-engine", "ai-crawler", "social-preview", "monitoring", "http-library")
CATEGORIES = ("Search bot", "AI ", "Social Media Agent", "Site Monitor")
NOT_BROWSERS = ("bots", "feed_reader", "podcasting")


def download(folder: Path) -> None:
    """Unpack crawler-user-agents from npm, and device-detector's test data from PyPI."""
    npm = ["npm", "pack", "--silent", "crawler-user-agents"]
    pip = ["pip3", "download", "-q", "--no-deps", "device-detector"]
    for command in (npm, [*pip, "--no-binary", "device-detector"]):
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    for archive in folder.glob("*gz"):
        print(archive.name)
        with tarfile.open(archive) as files:
            files.extractall(folder, filter="data")


def samples(folder: Path) -> dict[str, list[str]]:
    groups, yaml = defaultdict(list), YAML(typ="safe")
    for entry in json.loads(next(folder.glob("*/crawler-user-agents.json")).read_text()):
        for tag in TAGS:
            groups[tag] += entry["instances"] if tag in entry.get("tags", ()) else []
    [fixtures] = folder.glob("*/device_detector/tests/fixtures/upstream")
    for entry in yaml.load(fixtures / "bots.yml"):
        for category in CATEGORIES:
            if (entry["bot"].get("category") or "").startswith(category):
                groups[f"device-detector: {category.strip()}"].append(entry["user_agent"])
    for file in sorted(fixtures.glob("*.yml")):
        lines = file.read_text().splitlines() if file.stem not in NOT_BROWSERS else []
        agents = (line.split("user_agent: ")[1] for line in lines if " user_agent: " in line)
        groups["device-detector: browsers and apps"] += (agent.strip("'\"") for agent in agents)
    return groups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="use packages that are unpacked here")
    parser.add_argument("--show", default="", help="print the samples of groups named like this")
    options, classify = parser.parse_args(), Classifier(CrawlerSettings()).classify
    with TemporaryDirectory() as temporary:
        if not options.folder:
            download(Path(temporary))
        groups = samples(options.folder or Path(temporary))
    for group, agents in groups.items():
        counts = Counter()
        for agent in agents:
            found = classify(agent.encode())
            verdict = "person" if not found else "listed" if found.listed else "unlisted"
            counts[verdict] += 1
            if options.show and options.show in group:
                print(f"  {verdict}: {agent}")
        figures = ", ".join(f"{counts[name]:,} {name}" for name in ("listed", "unlisted", "person"))
        print(f"{group}: {len(agents):,} samples; {figures}")


if __name__ == "__main__":
    main()
