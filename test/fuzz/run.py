"""Runs libFuzzer targets one after another: run.py SECONDS TARGET...; `make fuzz` builds them."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import seeds
from harness import BUILD, clean_environment

HOME = BUILD / "fuzz"
LIMITS = ["-timeout=20", "-rss_limit_mb=1024", "-malloc_limit_mb=256", "-max_len=8192"]
# A cubin's section headers are at its end, and an SQLite file has a page for each table.
OWN_LIMITS = {target: ["-max_len=32768"] for target in ("cubin", "ptx", "sqlite")}


def fuzz(target, seconds, scratch):
    """Returns whether it found nothing."""
    corpus, found, given = HOME / "corpus" / target, HOME / "found", scratch / "seeds"
    for directory in (corpus, found, given):
        directory.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(getattr(seeds, f"for_{target}")(scratch)):
        (given / str(number)).write_bytes(data)
    command = [HOME / "test/fuzz" / target, corpus, given, *LIMITS, *OWN_LIMITS.get(target, [])]
    command += ["-close_fd_mask=3"]
    command += [f"-max_total_time={seconds}", f"-artifact_prefix={found}/{target}-"]
    # With thousands of edges, the entropic schedule would take over half of the time.
    command += [f"-seed={os.environ.get('FUZZ_SEED', 0)}", "-entropic=0"]
    began = os.times().children_user + os.times().children_system
    done = subprocess.run(
        command,
        cwd=scratch,
        env=clean_environment() | {"ASAN_OPTIONS": "handle_abort=1:quarantine_size_mb=32"},
        capture_output=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        print(f"{target}: FAILED", re.sub(r"(?m)^(#\d|\tNEW_FUNC|INFO).*\n", "", done.stderr))
        return False
    runs, edges = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", done.stderr).groups()
    spent = os.times().children_user + os.times().children_system - began
    print(f"{target}: {int(runs):,} inputs in {spent:.0f} CPU s, {int(edges):,} edges", flush=True)
    return True


def main(seconds, *targets):
    outcomes = []
    for target in targets:
        with tempfile.TemporaryDirectory() as scratch:
            outcomes.append(fuzz(target, seconds, Path(scratch)))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
