"""The command-line parser, built from the table of options."""

import re
from argparse import SUPPRESS, Action, ArgumentError, ArgumentParser, Namespace
from typing import Any

from hrgx.cli.options import PARAMETER_KEYS, RESULT_OPTION, SOURCE_OPTION, Option, get_option_groups
from hrgx.version import __version__

_COMMAND_HELP = {
    "calibrate": "sample the posterior of the freeze-out parameters",
    "fit": "find the best-fit parameters and their errors",
    "summary": "print a saved result, and write its tables, figure and report",
}
_REPEAT_HELP = "An option of the form KEY=VALUE, or one that takes one name or species, may be repeated."
_EXIT_STATUS_HELP = (
    "Exit status: 0 on success, 1 if a fit of a sweep failed, 2 if an input was refused or a file could not be "
    "written, 130 if interrupted."
)


class _OptionAction(Action):
    """Parses and stores one occurrence of `option`."""

    def __init__(self, option: Option, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.option = option

    def _parse_value(self, text: str) -> Any:
        try:
            if self.option.type.is_valid(value := self.option.type.parse_text(text)):
                return value
        except ValueError:
            pass
        raise ArgumentError(self, f"expected {self.option.type.description}, got {text!r}")

    def _add_entry(self, entries: dict[str, Any], text: str) -> dict[str, Any]:
        key_text, _, value_text = text.rpartition("=")
        if (key := key_text.strip() or self.option.bare_key) is None:
            raise ArgumentError(self, f"expected {self.option.metavar}, got {text!r}")
        table = entries
        if self.dest in PARAMETER_KEYS and (match := re.fullmatch(r"(\w+)\[(.+)\]", key)):
            table, key = entries.setdefault(match[1], {}), match[2]
        if not isinstance(table, dict) or key in table:
            raise ArgumentError(self, f"{text!r} sets a value that is already set")
        table[key] = self._parse_value(value_text.strip())
        return entries

    def __call__(self, parser: ArgumentParser, namespace: Namespace, text: Any, flag: str | None = None) -> None:
        previous = getattr(namespace, self.dest, None)
        value: Any
        if self.option.is_dict:
            value = self._add_entry(previous or {}, text)
        elif self.option.is_list:
            value = [*(previous or ()), self._parse_value(text)]
        elif isinstance(value := self._parse_value(text), list):
            value = [*(previous or ()), *value]
        setattr(namespace, self.dest, value)


def _add_options(parser: ArgumentParser, command: str) -> None:
    for heading, options in get_option_groups(command).items():
        group = parser.add_argument_group(heading)
        for option in options:
            flags = ["-o", option.get_flag()] if option is RESULT_OPTION else [option.get_flag()]
            keywords: dict[str, Any] = {"dest": option.key, "help": option.help.replace("%", "%%")}
            if option.metavar:
                keywords |= {"action": _OptionAction, "option": option, "metavar": option.metavar}
            else:
                keywords["action"] = "store_false" if flags[0].startswith("--no-") else "store_true"
            group.add_argument(*flags, **keywords)


def build_parser() -> ArgumentParser:
    """The namespace that the parser returns holds only the options that were given."""
    description = "Freeze-out fits with the hadron resonance gas."
    parser = ArgumentParser(prog="hrgx", description=description, epilog=_EXIT_STATUS_HELP)
    parser.add_argument("--version", action="version", version=f"hrgx {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list", help="list the built-in data sets")
    for command, help_text in _COMMAND_HELP.items():
        inputs = "FILE.nc" if command == "summary" else "(DATA... | --config FILE)"
        subparser = commands.add_parser(
            command,
            prog=f"hrgx {command}",
            help=help_text,
            usage=f"hrgx {command} {inputs} [options]",
            description=f"{help_text.capitalize()}. {_REPEAT_HELP}",
            argument_default=SUPPRESS,
        )
        add_argument = subparser.add_argument
        if command == "summary":
            add_argument("data", nargs=1, metavar="FILE.nc", help="a result saved with -o")
        else:
            data_help = f"{SOURCE_OPTION.help}; several data sets are fitted jointly"
            add_argument("data", nargs="*", metavar=SOURCE_OPTION.metavar, help=data_help)
            config_help = "read data, options and variants from a TOML file; options given here take precedence"
            add_argument("--config", metavar="FILE", help=config_help)
            add_argument("--write-config", metavar="FILE", help="write a TOML file that repeats this run exactly")
        _add_options(subparser, command)
    return parser
