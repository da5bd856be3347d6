"""Run some jobs, or all, and print each contender's time, ratio, peak memory and quality."""

import argparse
import platform

from benchmarks.harness import MissingDataError, Row
from benchmarks.jobs import JOBS
from penchant.runtime.parallel import thread_count


def line(row: Row, peer: Row | None) -> str:
    time = (
        ""
        if row.seconds is None
        else f"{row.seconds:.3g} s"
        if row.seconds > 0.01
        else f"{row.seconds * 1e3:.3g} ms"
    )
    ratio = (
        f"{peer.seconds / row.seconds:.1f}×"
        if peer and peer.seconds and row.seconds and not row.is_peer
        else ""
    )
    memory = f"{row.peak_mb:,.0f} MB" if row.peak_mb else ""
    return f"| {row.task} | {row.contender} | {time} | {ratio} | {memory} | {row.quality} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}")
    names = parser.parse_args().jobs or list(JOBS)
    if unknown := set(names) - set(JOBS):
        parser.error(f"no such job: {', '.join(unknown)}")
    print(f"{platform.machine()}, {thread_count()} threads, Python {platform.python_version()}")
    for name in names:
        print(f"\n### {name}\n\n| Task | Library | Time | Speed-up | Peak memory | Quality |")
        print("|---" * 6 + "|")
        fastest_peers: dict[str, Row] = {}
        try:
            for row in JOBS[name]():
                if row.is_peer and row.seconds:
                    best = fastest_peers.setdefault(row.task, row)
                    fastest_peers[row.task] = min(best, row, key=lambda peer: peer.seconds or 0)
                print(line(row, fastest_peers.get(row.task)), flush=True)
        except MissingDataError as missing:
            print(f"\nSkipped: {missing}")


main()
