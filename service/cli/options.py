"""Options that several commands take. Each is passed on to the API, which checks it."""

import json
import re
from collections.abc import Container
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option


def _unless_stdout(path: Path | None) -> Path | None:
    return None if str(path) in ("-", "/dev/stdout") else path


Text = str | None
Texts = list[str] | None

File = Annotated[
    Path,
    Argument(exists=True, dir_okay=False, allow_dash=True, metavar="FILE", help="A table, or - for standard input."),
]
Output = Annotated[
    Path | None,
    Option("--output", "-o", dir_okay=False, callback=_unless_stdout, metavar="FILE", help="Write CSV here."),
]
Limit = Annotated[int, Option(min=1, metavar="N", help="The most to show.")]
OnConflict = Annotated[
    Literal["error", "replace"], Option(help="What to do where a value differs from the stored one.")
]
Yes = Annotated[bool, Option("--yes", "-y", help="Delete or overwrite without asking.")]
Reference = Annotated[str, Argument(metavar="MODEL", help="load (its champion), load@alias or load:3.")]
Model = Annotated[str, Argument(metavar="MODEL")]
Prefix = Annotated[str, Option(metavar="TEXT", help="A session's id is this and its series' id.")]
Starting = Annotated[str, Option(metavar="TEXT", help="Only the sessions whose id starts with this.")]
Levels = Annotated[list[float] | None, Option(metavar="PERCENT", help="A band, by default 80. Repeatable.")]
Series = Annotated[Texts, Option(metavar="ID", help="Only this series. Repeatable.")]
Shown = Annotated[Texts, Option(metavar="ID", help="A series to draw. Repeatable. By default, the first three.")]


def _option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text)


@dataclass
class Group:
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None and value != []}


@dataclass
class Reading(Group):
    time_col: Annotated[Texts, _option("COLUMN", "The column of times, or each of its parts, or none.")] = None
    id_col: Annotated[Texts, _option("COLUMN", "The column that tells series apart, or none. Repeatable.")] = None
    skip_col: Annotated[Texts, _option("COLUMN", "A column to leave out. Repeatable.")] = None
    layout: Annotated[Text, _option("LAYOUT", "long, wide or transposed.")] = None
    time_format: Annotated[Text, _option("FORMAT", "A strptime format, epoch_s, epoch_ms, excel or steps.")] = None
    dayfirst: Annotated[bool | None, Option("--dayfirst/--monthfirst", help="How to read 03/04/2024.")] = None
    decimal: Annotated[Text, _option("MARK", "The decimal mark.")] = None
    na_values: Annotated[Texts, _option("CODE", "A code for a missing value, such as -200. Repeatable.")] = None
    agg: Annotated[Text, _option("HOW", "Merge readings by mean, sum, min, max, first, last or median.")] = None
    encoding: Annotated[Text, _option("NAME", "The text encoding, such as cp1252.")] = None
    separator: Annotated[Text, _option("CHAR", "One character, tab or space.")] = None
    header_row: Annotated[int | None, _option("LINE", "The line that names the columns, or 0.")] = None
    sheet: Annotated[Text, _option("NAME", "A workbook's sheet, by name or number.")] = None


@dataclass
class Upload(Reading):
    freq: Annotated[Text, _option("STEP", "Such as 15min, h, D, B, W or MS.")] = None
    timezone: Annotated[Text, _option("ZONE", "The zone of local times, such as Europe/Berlin.")] = None
    text_col: Annotated[Texts, _option("COLUMN", "A column of categories that look like numbers. Repeatable.")] = None
    cumulative: Annotated[Texts, _option("COLUMN", "A running total, or true for all columns. Repeatable.")] = None


@dataclass
class Training(Group):
    target_col: Annotated[Text, _option("COLUMN", "What to forecast. By default y, or the only value column.")] = None
    hist_exog_list: Annotated[Texts, _option("COLUMN", "A covariate known up to now. Repeatable.")] = None
    futr_exog_list: Annotated[Texts, _option("COLUMN", "A covariate known in advance. Repeatable.")] = None
    stat_exog_list: Annotated[Texts, _option("COLUMN", "A covariate constant within a series. Repeatable.")] = None
    preset: Annotated[Text, _option("NAME", "fast, or best, which trains for longer.")] = None
    time_limit: Annotated[float | None, _option("SECONDS", "The longest to train.")] = None
    seed: Annotated[int | None, _option("N", "The seed of all random choices.")] = None
    set: Annotated[Texts, _option("NAME=VALUE", "Any other setting, such as hidden_sizes=[32,32]. Repeatable.")] = None

    def given(self) -> dict[str, Any]:
        own = super().given()
        further = assignments(own.pop("set", []))
        return own | {name: _json_or_text(value) for name, value in further.items()}


@dataclass
class Bands(Group):
    level: Levels = None
    quantiles: Annotated[list[float] | None, _option("SHARE", "A quantile, such as 0.95. Repeatable.")] = None
    h: Annotated[int | None, _option("STEPS", "A shorter horizon than the model's.")] = None


_FIELDS = "|".join(["on_conflict", "init_from", "add_col", *asdict(Upload()), *asdict(Training())])
_FIELD_OR_QUOTATION = re.compile(rf'"[^"]*"|(?<![\w/-])(?P<name>{_FIELDS})\b(?P<equals>=| to true or false)?')


def respelled(message: str, advised: Container[str] = ()) -> str:
    """Spell the API's fields as options. A plain word, such as freq, is one only with a value or where `advised`."""

    def option(match: re.Match[str]) -> str:
        name = match["name"]
        if name == "dayfirst":
            return "--dayfirst or --monthfirst"
        if name and (match["equals"] or "_" in name or name in advised):
            return "--" + match[0].replace("_", "-").replace("=", " ")
        return match[0]

    return _FIELD_OR_QUOTATION.sub(option, message)


def assignments(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise BadParameter(f"{pair!r} is not NAME=VALUE.")
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs)}


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text
