"""Run the code blocks of the README and the manual, in order, with one namespace and directory per page."""

import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import hrgx
from hrgx.cli import main

PROJECT_ROOT = Path(__file__).parents[1]
CODE_BLOCK = re.compile(r"^```(?!text)(\w+)\n(.*?)^```", re.M | re.S)  # `text` blocks hold formulas
PAGES = {
    str(path.relative_to(PROJECT_ROOT)): path.read_text("utf-8")
    for path in (PROJECT_ROOT / "README.md", *sorted((PROJECT_ROOT / "docs").rglob("*.md")))
}


def run_shell_block(code):
    for line in code.replace("\\\n", " ").splitlines():
        if not line.startswith("python3 -m venv"):  # .ci/run executes the README's installation commands
            program, *arguments = shlex.split(line)
            assert program == "hrgx"
            assert main(arguments) == 0, line


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if CODE_BLOCK.search(text)])
def test_code_blocks_run_without_error_or_warning(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = PAGES[page], {"__name__": "__main__"}
    for block in CODE_BLOCK.finditer(text):
        language, code = block.groups()
        if language == "sh":
            run_shell_block(code)
        elif language == "toml":  # its first line is a comment with the name by which a later command reads it
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code, "utf-8")
        else:
            assert language == "python"
            # Leading newlines make the line numbers of a traceback match those of the page.
            exec(compile("\n" * text.count("\n", 0, block.start(2)) + code, PROJECT_ROOT / page, "exec"), namespace)
    plt.close("all")


def test_api_reference_lists_every_public_name():
    assert set(re.findall(r"^::: hrgx\.(\w+)$", PAGES["docs/reference/api.md"], re.M)) == set(hrgx.__all__)


def test_manual_lists_every_built_in_dataset():
    assert set(hrgx.list_datasets()) <= set(re.findall(r"^\| `([\w-]+)` \|", PAGES["docs/built-in-data.md"], re.M))
