"""Run every benchmark, or the named ones: python -m benchmarks [NAME...]"""

import os
import platform
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent


def available() -> list[str]:
    """The modules that have a `main`, found without importing their peers."""
    files = sorted(FOLDER.glob("[!_]*.py"))
    return [file.stem for file in files if "\ndef main(" in file.read_text(encoding="utf-8")]


def main(names: list[str]) -> None:
    known = available()
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from {', '.join(known)}.")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    failed = []
    for name in names or known:
        print(f"\n## {name}", flush=True)
        # A process for each, so that none inherits another's threads, memory or warm caches.
        command = [sys.executable, "-c", f"from benchmarks.{name} import main; main()"]
        if subprocess.run(command, cwd=FOLDER.parent).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main(sys.argv[1:])
