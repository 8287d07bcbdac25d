"""Read the manual's pages, and type their commands into a shell."""

import re
import shlex
import tempfile
from pathlib import Path

from support import real

PAGES = ["README.md", *sorted(str(path.relative_to(real.PROJECT)) for path in real.PROJECT.glob("docs/**/*.md"))]
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```\n", re.DOTALL | re.MULTILINE)


def text(page):
    return (real.PROJECT / page).read_text()


def prose(page):
    return _FENCED.sub("", text(page))


def languages(page):
    return {language for language, _ in _FENCED.findall(text(page))}


def blocks(page, language="sh"):
    return [code for named, code in _FENCED.findall(text(page)) if named == language]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def type_in(user, *blocks):
    """Run the blocks in one bash, and return what each command printed, by its text without a comment.

    Each must exit 0, or as its comment says with "exits N". A block that starts with #! is a job, for sbatch.
    """
    commands = [line for block in blocks for line in ([block] if block.startswith("#!") else block.splitlines())]
    with tempfile.TemporaryDirectory() as folder:
        steps = (_step(command, f"{folder}/{at}") for at, command in enumerate(commands))
        user.execute(real.program("bash"), "-c", "".join(steps), input="")
        names = ("job" if command.startswith("#!") else command.split("  #")[0].strip() for command in commands)
        return {name: Path(folder, str(at)).read_text() for at, name in enumerate(names)}


def _step(command, output):
    status = (re.findall(r"# exits (\d+)", command) or ["0"])[0]
    if command.startswith("#!"):
        command = f"printf %s {shlex.quote(command)} | sbatch --quiet --wait --output {output}"
    complain = f'echo {shlex.quote(command)} "exited $_status: $(<{output})"; exit 1'
    return f"{{ {command}\n}} >{output} 2>&1; _status=$?\n[ $_status = {status} ] || {{ {complain}; }}\n"
