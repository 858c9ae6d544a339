"""Every event that the server has taken, as a table for the next fit."""

from pathlib import Path

import polars as pl

import likely
from likely._atomic import locked
from likely.errors import LikelyError
from likely.recommend.ledger import Ledger
from likely.server.writes.journal import Journal, journal_path
from likely.server.writes.recommender.archive import Archive
from likely.server.writes.recommender.replica import RecommenderReplica, all_events
from likely.server.writes.replica import STORAGE_ERRORS, history_folder, kept_path


def exported_events(model: Path) -> pl.DataFrame:
    """The server may be running. Columns are named as at the fit."""
    if not journal_path(model).is_file():
        raise LikelyError(f"{model} has no journal. `likely serve --writable` makes one.")
    try:
        journal = Journal(model, RecommenderReplica.kind)
        with locked(kept_path(model)):
            events = all_events(journal, Archive(history_folder(model)), journal.head())
            ledger = Ledger(likely.load(kept_path(model)))
    except (*STORAGE_ERRORS, pl.exceptions.PolarsError) as error:
        raise LikelyError(f"Cannot read the journal of {model}: {error}. Restore it.") from error
    return ledger.export(events, came_at=events["at"] * 10**6)
