"""`python -m hrgx` is the command `hrgx`."""

from hrgx.cli import run_process

if __name__ == "__main__":
    raise SystemExit(run_process())
