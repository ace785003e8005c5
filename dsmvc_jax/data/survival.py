"""Parses follow-up times and event indicators as clinical tables encode them."""

import re
import shlex
from typing import Any

import numpy as np
from jaxtyping import Float

from dsmvc_jax.data.views import format_names
from dsmvc_jax.errors import InputError

# All patterns are matched against the output of `_split_words`.
_MISSING = re.compile(
    r"|n ?a|nan|null|unknown|missing|discrepancy"
    r"|not (reported|available|applicable|evaluated|recorded|known|collected|assessed)"
)
_EVENT_WORD = (
    r"(event|dead|deceased|died|death|expired|dod|relaps\w*|recur\w*|progress\w*|metasta\w*"
    r"|fail\w*)"
)
_CENSORED_WORD = (
    rf"\b((no|not|non|never|without) ?{_EVENT_WORD}|\w* ?free"
    r"|alive|living|surviv(ed|or|ing)|censor(ed)?|ned|remission|lost to follow ?up)\b"
)
_BOOLEANS = dict.fromkeys(("1", "true", "t", "yes", "y"), 1.0)
_BOOLEANS |= dict.fromkeys(("0", "false", "f", "no", "n"), 0.0)
# Column names under which 1 means "no event". CNSR is defined by CDISC ADaM.
_INVERTED_NAME = re.compile(r".*cnsr.*|((is|has|still) )?(alive|living|survived|survivor)")
# Column names that published tables use with both polarities, such as `cens` and `survival`.
_AMBIGUOUS_NAME = re.compile(
    r".*([cz]ens|alive|living|surviv(e|or|ing)|\b(no|not|non|without|lost|ltfu|ongoing)\b).*"
    r"|(?!.*(status|event|indicator)$).*(surv|free|remission).*"
)


def parse_event_column(
    column: Any, event_value: str | None = None, time_name: str | None = None
) -> Float[np.ndarray, " rows"]:
    """Convert an outcome column to event indicators, whichever polarity it uses.

    A value that names the outcome, such as `Dead` or `DiseaseFree`, is read as it says. A boolean
    value marks the event, unless the column's name is `CNSR`, `survived`, `alive` or similar.

    Args:
        column: A named pandas series.
        event_value: The value that marks an event. If set, all other known values are censored.
        time_name: The name of the time column. If set, errors advise a `--survival` flag.

    Returns:
        1 for an event, 0 for a censored row, and NaN for an unknown outcome.

    Raises:
        InputError: If neither the values nor the name determine which rows had the event.
    """
    texts = {value: str(value).strip().removesuffix(".0") for value in column.dropna().unique()}
    texts = {value: text for value, text in texts.items() if not _is_missing(text)}
    name = _split_words(str(column.name))
    if event_value is None:
        events = {value: _parse_event(text, name) for value, text in texts.items()}
    else:
        events = {value: float(text == event_value) for value, text in texts.items()}
    if None in events.values() or (event_value is not None and event_value not in texts.values()):
        values = sorted(set(texts.values()))
        advice = "Pass a column named 'event', with 1 for an event and 0 for a censored row."
        if time_name is not None:
            flags = (f"--survival={time_name},{column.name}={value}" for value in values[:3])
            advice = f"Name that value: pass {' or '.join(map(shlex.quote, flags))}."
        raise InputError(
            f"survival: cannot tell which of {format_names(values)} in column {column.name!r} "
            f"marks an event. {advice}"
        )
    return column.astype(object).map(events).to_numpy(float)


def parse_survival(time: Any, event: Any, event_value: str | None = None) -> Any:
    """Return a data frame of `time` and `event`, from two pandas columns indexed by item ID.

    Raises:
        InputError: If a time is not a non-negative number, or the outcomes are ambiguous.
    """
    import pandas as pd

    times = pd.to_numeric(time.astype(object), errors="coerce").astype(float)
    invalid = time[time.notna() & ~(np.isfinite(times) & (times >= 0))]
    for item, value in invalid.items():
        if not _is_missing(str(value)):
            raise InputError(
                f"--survival: item {item!r} has {str(value)!r} in column {time.name!r}, but a time "
                "is a non-negative number. Name the time first, then the event."
            )
    return pd.DataFrame({"time": times, "event": parse_event_column(event, event_value, time.name)})


def _parse_event(text: str, column_name: str) -> float | None:
    """Return 1 or 0, or None if `text` is ambiguous under `column_name`."""
    remainder, censored_count = re.subn(_CENSORED_WORD, "", _split_words(text))
    has_event_word = bool(re.search(rf"\b{_EVENT_WORD}\b", remainder))
    if has_event_word != bool(censored_count):
        return float(has_event_word)
    code = _BOOLEANS.get(text.partition(":")[0].lower())  # cBioPortal writes code:description
    if code is not None and _INVERTED_NAME.fullmatch(column_name):
        return 1 - code
    return None if _AMBIGUOUS_NAME.fullmatch(column_name) else code


def _is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(_split_words(text)))


def _split_words(text: str) -> str:
    """Lowercase `text`, with one space at each punctuation mark and camel-case boundary."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text))).lower()
