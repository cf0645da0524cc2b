"""Runs what the pages of docs/ show."""

import re
import subprocess

from harness import ROOT


def read_blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / f"docs/{name}.md").read_text(), re.S)


def replay(name, folder, environment):
    """Saves each block under the name in its first line, and checks what each command prints."""
    for text in read_blocks(name, r"\w+"):
        if label := re.match(r"(?://|#) (\S+\.\w+)\n", text):
            (folder / label[1]).write_text(text)
    transcript = "".join(read_blocks(name, "console"))
    steps = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", transcript, re.M)
    assert len(steps) >= 2
    for command, expected in steps:
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.stdout == expected
