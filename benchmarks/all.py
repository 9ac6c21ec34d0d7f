"""Install the peers, run the benchmarks, and write their tables into docs/benchmarks.md.

    python benchmarks/all.py [SCRIPT ...]

Each such table of that page stands under a comment with the command that prints it. Results are saved as they
come, so a second run goes on where the first ended. It takes about five hours on two cores, on Linux.
"""

import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "benchmarks.md"
TABLE = r"(?s)(<!-- benchmarks/({}) -->\n).*?(<!-- end -->)"


def main() -> None:
    install = [sys.executable, "-m", "pip", "install", "--quiet", "-r", HERE / "requirements.txt"]
    subprocess.run(install, check=True)
    for _, command, _ in re.findall(TABLE.format(r"[^\n]*"), PAGE.read_text()):
        script, *arguments = command.split()
        if script in sys.argv[1:] or not sys.argv[1:]:
            run = [sys.executable, HERE / script, *arguments]
            table = subprocess.run(run, cwd=HERE.parent, stdout=subprocess.PIPE, text=True, check=True).stdout
            page = PAGE.read_text()
            place = re.search(TABLE.format(re.escape(command)), page)
            PAGE.write_text(f"{page[: place.end(1)]}\n{table.strip()}\n\n{page[place.start(3) :]}")


if __name__ == "__main__":
    main()
