"""Users' expressions (`features`, `where`): SQL that sees one row at a time, and no file."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import polars as pl

from likely._forks import require_polars_threads
from likely.data.names import by_folded_name, folded
from likely.errors import LikelyError, listed

MAX_LENGTH = 4000
MAX_OPERATORS = 200
MAX_DEPTH = 20
MAX_STEPS = 5000

# Each works on one row, and gives nothing much larger than it takes.
_PLAIN_FUNCTIONS = frozenset(
    """abs ceil floor round sign sqrt cbrt exp ln log log2 log10 log1p pow power mod pi sin cos tan
    asin acos atan atan2 degrees radians least greatest coalesce if ifnull lower upper trim length
    starts_with ends_with date cast""".split()
)
# Polars writes these out with their arguments several times over.
_REPEATING_FUNCTIONS = frozenset("nullif left right substr strpos date_part extract".split())
FUNCTIONS = _PLAIN_FUNCTIONS | _REPEATING_FUNCTIONS
_KEYWORDS = frozenset(
    """and or not in is null true false like ilike between case when then else end as from
    double float int integer bigint text varchar boolean date timestamp interval
    year month day hour minute second dow""".split()
)
_TOKEN = re.compile(
    r"""\s*(?:(?P<text>'(?:[^']|'')*')|(?P<quoted>"(?:[^"]|"")*"|`[^`]*`)"""
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)|(?P<word>[^\W\d]\w*)"
    r"|(?P<symbol><=|>=|<>|!=|==|\*\*|--|/\*|&&|\|\||\S))"
)
_DATE = re.compile(r"'\d{4}-\d\d-\d\d[\d T:.]*'")
_HINTS = {
    "^": "Write a power as power(x, 2).",
    "**": "Write a power as power(x, 2).",
    "&": "Join conditions with `and`.",
    "&&": "Join conditions with `and`.",
    "|": "Join conditions with `or`.",
    "||": "Join conditions with `or`.",
    "!": "Negate a condition with `not`.",
    "'": "Close the quote.",
    '"': "Close the quote.",
    "[": "Write a list as ('a', 'b').",
}
_SYMBOLS = frozenset("+ - * / % ( ) , < > = <= >= <> != ==".split())


def _refusal(text: str, what: str, cause: str) -> LikelyError:
    shown = text if len(text) <= 80 else text[:77] + "..."
    return LikelyError(f'Cannot use "{shown}" as {what}: {cause}')


@dataclass
class _Bracket:
    opener: str
    done: int = 0  # steps in the finished clauses
    clause: int = 0
    items: int = 1
    subject: int = 0  # the steps of x in `case x when`
    has_names: bool = False
    in_between: bool = False


def _steps(words: Sequence[str]) -> int:
    """A bound on the size of what Polars builds, where nesting can double it at each level.

    `x between a and b` holds x twice, and `x in (a, b)` and `case x` once for each choice.
    """
    stack = [_Bracket("")]
    for before, word in pairwise(word.lower() for word in words):
        inner = stack[-1]
        if word in ("(", "case"):
            stack.append(_Bracket(before if word == "(" else word))
        elif word in (")", "end"):
            if len(stack) == 1 or (word == "end") != (inner.opener == "case"):
                raise ValueError(f"nothing is open where {word} stands. Check the brackets.")
            outer = stack[-2]
            if stack.pop().opener == "in" and inner.has_names:
                outer.clause *= inner.items
            copies = 6 if inner.opener in _REPEATING_FUNCTIONS else 1
            outer.clause += copies * (inner.done + inner.clause)
            outer.has_names = True
        elif word == "between":
            inner.clause, inner.in_between = 2 * inner.clause + 1, True
        elif word == "and" and inner.in_between:
            inner.in_between = False
        elif word in (",", "and", "or", "when", "then", "else"):
            if word == "when" and inner.items == 1:
                inner.subject = inner.done + inner.clause
            inner.done += inner.clause + 1 + inner.subject * (word == "when")
            inner.clause, inner.items = 0, inner.items + (word in (",", "when"))
        else:
            inner.clause += 1
            inner.has_names |= word[0] not in "'0123456789"
    if len(stack) > 1:
        raise ValueError("a bracket or a `case` is not closed. Close it.")
    return stack[0].done + stack[0].clause


def _checked_sql(text: str, columns: Sequence[str], times: Sequence[str]) -> str:
    """The expression rebuilt from allowed words alone, so Polars never sees a subquery."""
    tokens = [(str(m.lastgroup), m[str(m.lastgroup)]) for m in _TOKEN.finditer(text)]
    loosely = by_folded_name(columns)
    words, depth, operators, after_time = [""], 0, 0, False
    for (kind, token), (next_kind, following) in zip(tokens, [*tokens[1:], ("", "")], strict=True):
        lower = token.lower()
        is_call = kind == "word" and following == "(" and lower not in _KEYWORDS
        name = token[1:-1].replace('""', '"') if kind == "quoted" else token
        column = name if name in columns else loosely.get(folded(name))
        column = column if kind in ("word", "quoted") else None
        if kind == "word" and lower in _KEYWORDS:  # as in `as date`, `date '..'` and `year from`
            keyword = (
                words[-1].lower() == "as" or next_kind == "text" or following.lower() == "from"
            )
            column = None if keyword else column
        if kind == "symbol" and token not in _SYMBOLS:
            raise ValueError(f"{token} is not allowed. {_HINTS.get(token, 'Remove it.')}")
        if lower == "select" and column is None:
            raise ValueError("subqueries are not allowed. Use the row's own columns.")
        if is_call and lower not in FUNCTIONS:
            raise ValueError(
                f"{token}() is not a function of one row. "
                f"Use {listed(sorted(FUNCTIONS), 99, 'or')}."
            )
        after_time = after_time if column is None else column in times
        if kind == "text" and after_time and _DATE.fullmatch(token):
            token = (
                token
                if words[-1].lower() in ("date", "timestamp")
                else f"cast({token} as timestamp)"
            )
        elif is_call:
            token = "ln" if lower == "log" else token
        elif column is not None and following != "(":
            token = '"' + column.replace('"', '""') + '"'
        elif kind == "quoted" or (kind == "word" and lower not in _KEYWORDS):
            near = difflib.get_close_matches(name, columns, 1)
            raise ValueError(
                f"there is no column {name}. {f'Did you mean {near[0]}? ' if near else ''}"
                f"The columns are {listed(columns, 12) or 'none'}. "
                "Put text in 'single quotes', and a name with spaces in \"double quotes\"."
            )
        depth += (token.lower() in ("(", "case")) - (token.lower() in (")", "end"))
        operators += kind in ("symbol", "word") and token not in "()," and column is None
        if depth > MAX_DEPTH or operators > MAX_OPERATORS:
            raise ValueError(
                f"it has more than {MAX_OPERATORS} operators or {MAX_DEPTH} levels of brackets. "
                "Simplify it."
            )
        words.append(token)
    if _steps(words) > MAX_STEPS:
        raise ValueError(f"it would take more than {MAX_STEPS:,} steps for each row. Simplify it.")
    return " ".join(words)


@lru_cache(maxsize=256)
def _parse(text: str, columns: tuple[str, ...], times: tuple[str, ...], what: str) -> pl.Expr:
    try:
        if not text.strip() or len(text) > MAX_LENGTH:
            raise ValueError(f"an expression has 1 to {MAX_LENGTH:,} characters.")
        # In brackets, `a b` is an error and not `a` under another name.
        return pl.sql_expr(f"({_checked_sql(text, columns, times)})")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).splitlines()[0].removeprefix("sql parser error: ")
        cause = re.sub(r" at Line.*", "", cause)
        hint = "Write it as in SQL, such as price / weight < 50 and brand = 'Acme'."
        raise _refusal(text, what, f"it is not a whole expression ({cause}). {hint}") from None
    except ValueError as error:
        raise _refusal(text, what, str(error)) from None


def parse(text: str, columns: Sequence[str] | pl.Schema, what: str) -> pl.Expr:
    """`what` names the expression in errors: "a feature", or the option that gave it."""
    if not isinstance(text, str):
        raise _refusal(repr(text), what, "give the expression as text, such as 'a / b'.")
    types = columns if isinstance(columns, pl.Schema) else {}
    times = tuple(name for name, dtype in types.items() if dtype in (pl.Date, pl.Datetime))
    return _parse(text, tuple(columns), times, what)


def evaluate(text: str, frame: pl.DataFrame, what: str) -> pl.Series:
    """One value for each row of a typed frame."""
    require_polars_threads("work out an expression")
    expression = parse(text, frame.schema, what)
    try:
        return frame.with_columns(expression.alias("\0value")).get_column("\0value").alias(text)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        hint = "Compare numbers with numbers, and text with text in 'single quotes'."
        raise _refusal(text, what, f"{cause}. {hint}") from None
