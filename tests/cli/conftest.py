import pytest

from hrgx.cli import main

YIELDS = "species,value,error\npi+,182,20\npi-,186,20\nK+,32,2.9\nK-,25,2.3\np,26,3\npbar,8.5,1\nXi-,1.5,0.2\n"


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write_yields(tmp_path):
    """Return a function that writes a small table of yields, with its feed-down, and returns its path."""

    def write_table(relative_path):
        header, *rows = YIELDS.splitlines()
        (path := tmp_path / relative_path).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join([f"{header},feed_down", *(f"{row},strong+em" for row in rows), ""]))
        return path

    return write_table


@pytest.fixture
def run_refused(capsys, sampled_labels):
    """Return a function that runs a command, checks that it is refused before sampling, and returns its message."""

    def run_command(*arguments):
        try:
            status = main(arguments)
        except SystemExit as parser_exit:
            status = parser_exit.code
        assert (status, sampled_labels) == (2, [])
        return capsys.readouterr().err

    return run_command
