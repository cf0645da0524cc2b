"""Writes docs/ops.md and docs/passes.md from what TableGen generated in a build folder."""

import argparse
import re
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
NOTICE = "<!-- Generated from the .td files by `make docs`. Do not edit. -->"
PASS_GROUPS = {
    "Autodiff": "Gradients",
    "Transforms": "For any target",
    "Codegen": "Host code",
    "CPU": "The CPU back end",
    "GPU": "The GPU back end",
}


def read(path: Path) -> str:
    return re.sub(r"<!--.*?-->\n", "", path.read_text()).strip()


def make_pages(generated: Path) -> dict[str, str]:
    ops = (
        "# Ops\n\nThe types, and the rules that all ops follow, are in [the language](language.md)."
    )
    passes = (
        "# Passes\n\nEach pass runs alone in `tile-opt`. [The architecture](architecture.md) gives"
        " their order.\n`--tile-to-llvm` runs those for a CPU, and takes the options `arch` and"
        " `fast-math`. `--tile-to-nvvm`\nruns those for [a GPU](gpu.md), and also takes"
        " `threads` and `stages`."
    )
    for group, title in PASS_GROUPS.items():
        passes += f"\n\n## {title}\n\n{read(generated / group / 'Passes.md')}"
    return {"ops.md": f"{ops}\n\n{read(generated / 'IR/Ops.md')}", "passes.md": passes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--check", action="store_true", help="fail if a page is out of date")
    options = parser.parse_args()
    for name, page in make_pages(options.build / "include/TileDialect").items():
        text = re.sub(r"\n{3,}", "\n\n", re.sub(r" +\n", "\n", f"{NOTICE}\n\n{page}\n"))
        if not options.check:
            (DOCS / name).write_text(text)
        elif (DOCS / name).read_text() != text:
            sys.exit(f"docs/{name} is out of date; run `make docs`")


if __name__ == "__main__":
    main()
