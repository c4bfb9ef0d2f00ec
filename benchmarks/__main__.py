"""Run the benchmarks, printing each measure as it comes."""

import argparse
from pathlib import Path

from benchmarks import browser, classification, clustering, console, distant, models, report, typescript

SECTIONS = {
    "row": classification.single_rows,
    "bulk": classification.bulk_rows,
    "kmeans": clustering.jobs,
    "kmeans-bytes": clustering.lean_jobs,
    "kmeans-more": clustering.other_jobs,
    "sizes": classification.middle_sizes,
    "models": models.large_models,
    "cli": models.command_line,
    "console": console.console_rows,
    "distant": distant.distant_rows,
    "kmeans-distant": clustering.distant_jobs,
    "typescript": typescript.typescript_rows,
    "browser": browser.browser_rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--no-peers", action="store_true", help="time veilml alone")
    parser.add_argument("--write-docs", action="store_true", help="put a whole run into docs/benchmarks.md")
    options = parser.parse_args()
    if set(options.sections) - set(SECTIONS) or (
        options.write_docs and (options.sections or options.no_peers)
    ):
        parser.error("name known sections only, and none with --write-docs")
    measures = []
    for name in options.sections or SECTIONS:
        for measure in SECTIONS[name](not options.no_peers):
            print(report.line(measure), flush=True)
            measures.append(measure)
    if options.write_docs:
        report.write_docs(measures, Path(__file__).parent.parent / "docs")


main()
