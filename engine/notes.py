"""What a statement has to say beside its result, and how that is heard where no notebook is listening."""

import logging
import sys
import warnings
from collections.abc import Sequence


class BayesloomWarning(UserWarning):
    """Data was left out or changed, work was dropped, or an answer is not all that was asked for."""


class Caution(str):
    """A note about data or work, which a script must not miss."""


class Printout(str):
    """A note that is the very thing that a dot command was run for."""


def with_cautions(remark: str, cautions: Sequence[str]) -> str:
    """One note, which is a caution if anything follows the remark."""
    return Caution(" ".join([remark, *cautions])) if cautions else remark


def pass_on(note: str) -> None:
    if isinstance(note, Caution):
        warn(note)
    elif isinstance(note, Printout):
        print(note)
    else:
        logging.getLogger("bayesloom").info(note)


def warn(message: str, category: type[Warning] = BayesloomWarning) -> None:
    """The warning names the user's line, however deep the call."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in (
        "bayesloom",
        "contextlib",
        "functools",
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(str(message), category, stacklevel=level)
