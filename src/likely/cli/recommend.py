"""`likely recommend`: fit, top, similar, predict, evaluate, update and forget."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer
from typer.core import TyperCommand

import likely
from likely._atomic import locked
from likely.cli.options import (
    Exact,
    Format,
    ModelFile,
    ModelOutput,
    Output,
    Seed,
    TableFile,
    Threads,
    reads_tables,
)
from likely.cli.output import check_output, emit, say
from likely.errors import LikelyError

if TYPE_CHECKING:
    from likely.recommend.recommender import Recommender

app = Typer(no_args_is_help=True, help="Learn what people like, and recommend more of it.")

Items = Annotated[str | None, Option(metavar="TABLE", help="The items' titles and attributes.")]
Users = Annotated[str | None, Option(metavar="TABLE", help="The users' attributes.")]
Count = Annotated[int, Option("-n", help="The length of a list.")]
Where = Annotated[
    str | None, Option(metavar="CONDITION", help="On the items, such as 'in_stock and price < 50'.")
]
Exclude = Annotated[list[str] | None, Option(metavar="ITEM", help="Never this item. Repeatable.")]
Among = Annotated[list[str] | None, Option(metavar="ITEM", help="Only these items. Repeatable.")]
Changed = Annotated[
    Path | None, Option("--output", "-o", help="Where to save it. Default: in place.")
]
Column = Annotated[str | None, Option(metavar="COLUMN", help="Default: found from the header.")]


def _load(path: Path, threads: int | None = None) -> "Recommender":
    model = likely.load(path)
    if not isinstance(model, likely.Recommender):
        raise LikelyError(f"{path} is an anomaly detector. Use it with `likely anomaly`.")
    return model.set_params(n_jobs=threads).set_output("polars")


@app.command()
@reads_tables
def fit(
    table: TableFile,
    output: ModelOutput,
    items: Items = None,
    users: Users = None,
    model: Annotated[str, Option(metavar="auto|als|gradient|content|popular")] = "auto",
    user: Column = None,
    item: Column = None,
    rating: Column = None,
    time: Column = None,
    order: Annotated[
        str | None, Option(metavar="COLUMN", help="Invoices, baskets or sessions. Default: found.")
    ] = None,
    event: Annotated[
        str | None, Option(metavar="COLUMN", help="Says view, purchase, return. Default: found.")
    ] = None,
    goal: Annotated[
        list[str] | None, Option(metavar="KIND", help="What lists should lead to. Repeatable.")
    ] = None,
    negative: Annotated[
        list[str] | None, Option(metavar="KIND", help="What speaks against an item. Repeatable.")
    ] = None,
    fees: Annotated[
        list[str] | None,
        Option(metavar="ITEM", help="Postage and the like; '' for none. Repeatable."),
    ] = None,
    implicit: Annotated[
        bool | None, Option(help="The values are purchases, plays or clicks; or ratings.")
    ] = None,
    factors: Annotated[int | None, Option(help="Numbers for each user and item.")] = None,
    regularization: Annotated[float | None, Option(help="The penalty.")] = None,
    iterations: Annotated[int | None, Option(help="Steps or sweeps.")] = None,
    evaluate: Annotated[bool, Option(help="First test on later events.")] = True,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    ids: Annotated[bool, Option("--ids", help="Show sample customers' ids in the report.")] = False,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Learn from ratings, purchases or plays, say how good the result is, and save it."""
    check_output(output, table, items, users)
    check_output(report, table, items, users, output)
    if ids and report is None:
        raise LikelyError("--ids is about the report. Give --report FILE too.")
    recommender = likely.Recommender(
        model, user=user, item=item, rating=rating, time=time, order=order, event=event, goal=goal,
        negative=negative, fees=fees, implicit=implicit, factors=factors,
        regularization=regularization, iterations=iterations, random_state=seed, n_jobs=threads,
    )  # fmt: skip
    with warnings.catch_warnings(record=True) as caught:
        recommender.fit(table, items, users, evaluate=evaluate)
    say(summary := recommender.summary())
    for warning in dict.fromkeys(str(warning.message) for warning in caught):
        if warning not in summary:  # which has the notes on the tables, but none on the options
            say(warning)
    recommender.save(output)
    say(f"Saved {output}.")
    if report is not None:
        likely.report(recommender, None, report, ids=ids)
        say(f"Wrote {report}.")


def _rated(recommender: "Recommender", entries: list[str]) -> dict[str, str | None] | list[str]:
    """ITEM=RATING or ITEM. An id may itself hold an equals sign."""
    known = recommender.item_ids_.cast(str)
    pairs = [
        (entry, None) if "=" not in entry or entry in known else entry.rsplit("=", 1)
        for entry in entries
    ]
    if all(value is None for _, value in pairs):
        return entries  # clicks, which may come back to an item
    return {str(item): value for item, value in pairs}


class _WithRepeatOnly(TyperCommand):
    """`--repeat` may stand alone or take the word `only`, and Typer has no option of that kind."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        joined: list[str] = []
        for word in args:
            if word == "only" and joined[-1:] == ["--repeat"]:
                word = f"{joined.pop()}=only"
            joined.append("--repeat-only" if word == "--repeat=only" else word)
        return super().parse_args(ctx, joined)


def _caps(entries: list[str] | None) -> dict[str, int] | None:
    caps = {}
    for entry in entries or ():
        column, _, count = entry.rpartition("=")
        if not column or not count.isdecimal():
            raise LikelyError(f"--at-most {entry} is not COLUMN=N. Give one such as category=2.")
        caps[column] = int(count)
    return caps or None


@app.command(cls=_WithRepeatOnly)
def top(
    model: ModelFile,
    more_items: Annotated[list[str] | None, Argument(metavar="", hidden=True)] = None,
    user: Annotated[
        list[str] | None, Option(metavar="ID", help="For this user. Repeatable.")
    ] = None,
    everyone: Annotated[bool, Option("--all", help="For every user.")] = False,
    rated: Annotated[
        list[str] | None,
        Option(metavar="ITEM[=RATING]...", help="For a visitor who rated or bought these."),
    ] = None,
    cart: Annotated[
        list[str] | None,
        Option(metavar="ITEM...", help="What the user, or a stranger, holds now."),
    ] = None,
    n: Count = 10,
    where: Where = None,
    exclude: Exclude = None,
    among: Among = None,
    repeat: Annotated[
        bool, Option("--repeat", help="Allow items that the user has; `--repeat only`: buy again.")
    ] = False,
    repeat_only: Annotated[bool, Option("--repeat-only", hidden=True)] = False,
    at_most: Annotated[
        list[str] | None, Option(metavar="COLUMN=N", help="Items of one value. Repeatable.")
    ] = None,
    new_share: Annotated[
        float | None,
        Option(metavar="SHARE", help="Of all places, for items that have had no chance."),
    ] = None,
    output: Output = None,
    format: Format = None,
    exact: Exact = False,
    threads: Threads = None,
) -> None:
    """List the best items for users, or for a visitor, with the reasons."""
    askers = bool(user) + everyone + bool(rated)
    if (
        askers > 1
        or not (askers or cart)
        or (rated and cart)
        or (more_items and not (rated or cart))
    ):
        raise LikelyError(
            "Say who the list is for, with one of --user ID, --all, --rated ITEM=5 or --cart ITEM. "
            "A cart may also go with --user."
        )
    check_output(output, model)
    recommender = _load(model, threads)
    rules: dict[str, Any] = {
        "exclude": exclude,
        "among": among,
        "repeat": "only" if repeat_only else repeat,
        "at_most": _caps(at_most),
        "new_share": new_share,
    }
    items = (rated or cart or []) + (more_items or [])
    if user or everyone:
        lists = recommender.recommend_in_batches(user, n, where, cart=items or None, **rules)
    else:
        given = _rated(recommender, items) if rated else items
        lists = recommender.recommend_for(given, n, where, **rules)
    emit(lists, output, format, exact)


@app.command()
def similar(
    model: ModelFile,
    item: Annotated[str, Argument(metavar="ITEM", help="An item's id.")],
    n: Count = 10,
    where: Where = None,
    exclude: Exclude = None,
    among: Among = None,
    output: Output = None,
    format: Format = None,
    exact: Exact = False,
) -> None:
    """List the items most like one item."""
    check_output(output, model)
    items = _load(model).similar_items(item, n, where, exclude=exclude, among=among)
    emit(items, output, format, exact)


@app.command()
@reads_tables
def predict(
    model: ModelFile,
    table: TableFile,
    output: Output = None,
    format: Format = None,
    exact: Exact = False,
    threads: Threads = None,
) -> None:
    """Add a predicted rating to each row of a table of users and items."""
    from likely.data.batches import batches

    check_output(output, model, table)
    emit(map(_load(model, threads).annotate, batches(table)), output, format, exact)


@app.command()
@reads_tables
def evaluate(
    model: ModelFile,
    table: TableFile,
    n: Count = 10,
    repeat: Annotated[bool, Option("--repeat", help="Count what is bought again too.")] = False,
    output: Output = None,
    format: Format = None,
    threads: Threads = None,
) -> None:
    """Test a saved model on interactions that it has not learned from."""
    import polars as pl

    from likely.recommend.evaluation.verdict import verdict

    check_output(output, model, table)
    found = _load(model, threads).evaluate(table, n, repeat=repeat)
    say(verdict(found))
    figures = {name: value for name, value in found.items() if isinstance(value, int | float)}
    emit(pl.DataFrame([figures]), output, format)


@app.command()
@reads_tables
def update(
    model: ModelFile,
    table: Annotated[str | None, Argument(metavar="[TABLE]", help="New events.")] = None,
    items: Items = None,
    users: Users = None,
    output: Changed = None,
    threads: Threads = None,
) -> None:
    """Take in new events, new items or changed stock, without a refit."""
    if table is None and items is None and users is None:
        raise LikelyError("Give a table of new events, or --items, or --users.")
    check_output(output, table, items, users)
    with locked(output or model):
        recommender = _load(model, threads).update(table, items, users)
        _save(recommender, output or model)


@app.command()
def forget(
    model: ModelFile,
    users: Annotated[
        list[str] | None, Option("--user", "--users", metavar="ID", help="Repeatable.")
    ] = None,
    items: Annotated[
        list[str] | None, Option("--item", "--items", metavar="ID", help="Repeatable.")
    ] = None,
    output: Changed = None,
) -> None:
    """Remove users or items, with all their events, from a saved model."""
    if not users and not items:
        raise LikelyError("Say what to forget, with --user ID or --item ID.")
    check_output(output)
    with locked(output or model):
        _save(_load(model).forget(users=users, items=items), output or model)


def _save(recommender: "Recommender", path: Path) -> None:
    recommender.save(path)
    counts = f"{len(recommender.user_ids_):,} users and {len(recommender.item_ids_):,} items"
    say(f"Saved {path}, which now knows {counts}.")
