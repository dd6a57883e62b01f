"""The Figure class, and temporary changes to matplotlib's defaults. Importing this module imports matplotlib."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from matplotlib import rcParams, rcParamsDefault
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure


@contextmanager
def override_defaults(settings: Mapping[Any, Any]) -> Iterator[None]:
    """Apply those of `settings` that the user's style leaves at matplotlib's default.

    `rc_context` would also revert what loading a backend sets, such as a notebook's interactive mode.
    """
    defaults = {key: rcParams[key] for key in settings if rcParams[key] == rcParamsDefault[key]}
    rcParams.update({key: settings[key] for key in defaults})
    try:
        yield
    finally:
        rcParams.update(defaults)


class JournalFigure(Figure):
    """A Figure whose PDF embeds TrueType fonts, because journals reject matplotlib's default, Type 3."""

    def savefig(self, fname: Any, **options: Any) -> None:  # type: ignore[override]
        # PdfPages embeds the fonts when it closes, and their type must match the encoding of each page.
        with override_defaults({} if isinstance(fname, PdfPages) else {"pdf.fonttype": 42}):
            super().savefig(fname, **options)
