"""Attributes as numbers: measures, categories, lists such as Action|Comedy, and words."""

from typing import Any

import numpy as np
import polars as pl

from likely._arrays import Floats
from likely._model.records import record, require, require_array
from likely.data.cells.categories import as_text
from likely.recommend.csr import from_scipy
from likely.recommend.inputs.header.words import ID_WORDS, STOCK_WORDS, words_of
from likely.recommend.linalg import right_vectors

MOST_DENSE_FEATURES = 64
MOST_TOKENS = 20_000  # in one column
MOST_CONTENT_FEATURES = 128
_WORDS = "words"
_WORD_WEIGHT = 0.35  # a title has several words, which together should weigh as one category
_KNOTS = 33  # quantiles, between which a number's rank is interpolated
_DISTINCT_PARTS = 0.7  # under this share the same parts come back, so the cells are lists
_SPACES_IN_PROSE = 3  # a category's name seldom has more
_POWER_STEPS = 3  # of the randomised SVD; the traits need only its leading directions
_LARGEST_MEASURE = 1e18  # past this a square overflows float32, so it counts as a blank


def _tokens(cells: pl.Series, separator: str) -> pl.DataFrame:
    """A line for each row and each of its tokens."""
    token = pl.col("token").str.to_lowercase()
    frame = as_text(cells).to_frame("token").with_row_index("row")
    if separator:
        parts = (
            token.str.extract_all(r"\w{2,}") if separator == _WORDS else token.str.split(separator)
        )
        frame = frame.with_columns(parts).explode("token", empty_as_null=True)
    frame = frame.with_columns(token.str.strip_chars()).filter(pl.col("token") != "")
    return frame.unique(maintain_order=True) if separator else frame


def _separator(cells: pl.Series, is_title: bool) -> str:
    """What stands between the tokens of a cell; empty for a category."""
    distinct = as_text(cells).drop_nulls().unique()
    if is_title:
        return _WORDS
    if distinct.str.contains("|", literal=True).any():
        return "|"
    for separator in ";,":
        if distinct.str.contains(separator, literal=True).any():
            parts = _tokens(distinct, separator)["token"]
            if parts.n_unique() < _DISTINCT_PARTS * len(parts):
                return separator
    words = distinct.str.count_matches(" ", literal=True).to_numpy()
    return _WORDS if len(distinct) > cells.count() / 2 and words.mean() > _SPACES_IN_PROSE else ""


def _numbers(cells: pl.Series) -> Floats:
    if cells.dtype.is_temporal():
        cells = cells.cast(pl.Datetime("us"), strict=False).dt.epoch("s") / 86_400
    values = cells.cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.abs(values) < _LARGEST_MEASURE, values, np.nan)


@record("recommend.measure")
class Measure:
    """A number, by its rank from -1 to 1; or, without `knots`, by how far it is from the mean."""

    column: str
    knots: Floats | None
    mean: float

    width = 1

    def check(self) -> None:
        if self.knots is not None:
            require_array(self.knots, np.float64, _KNOTS)

    @classmethod
    def of(cls, cells: pl.Series, plain: bool) -> "Measure | None":
        values = _numbers(cells)
        values = np.sort(values[~np.isnan(values)])
        if not len(values) or values[0] == values[-1]:
            return None
        knots = None if plain else np.quantile(values, np.linspace(0, 1, _KNOTS))
        return cls(cells.name, knots, float(values.mean()))

    def encode(self, cells: pl.Series) -> Any:
        from scipy import sparse

        values = _numbers(cells)
        if self.knots is None:
            return sparse.csr_array(np.nan_to_num(values - self.mean)[:, None])
        knots, first, ties = np.unique(self.knots, return_index=True, return_counts=True)
        ranks = (2 * first + ties - 1) / (_KNOTS - 1) - 1
        ranked = np.interp(values, knots, ranks) if len(knots) > 1 else np.sign(values - knots)
        return sparse.csr_array(np.nan_to_num(ranked)[:, None])


@record("recommend.tags")
class Tags:
    """A feature for each token, which is `weight` where the cell holds that token."""

    column: str
    separator: str
    tokens: pl.Series
    weight: float

    @property
    def width(self) -> int:
        return len(self.tokens)

    def encode(self, cells: pl.Series) -> Any:
        from scipy import sparse

        known = self.tokens.to_frame("token").with_row_index("feature")
        found = _tokens(cells, self.separator).join(known, on="token")
        places = found["row"].to_numpy(), found["feature"].to_numpy()
        weights = np.full(found.height, self.weight)
        return sparse.csr_array((weights, places), (len(cells), self.width))


def _tags(frame: pl.DataFrame, title: str | None, plain: bool) -> list[Tags]:
    separators, tallies = {}, []
    for cells in frame:
        separator = _separator(cells, cells.name == title) if cells.count() else _WORDS
        if cells.count() and not (plain and separator == _WORDS):
            tally = _tokens(cells, separator).group_by("token").len()
            if tally.height > MOST_CONTENT_FEATURES or tally["len"].max() == 1:
                tally = tally.filter(pl.col("len") > 1)
            tally = tally.filter(pl.col("len") < frame.height)
            tally = tally.sort("len", "token", descending=[True, False]).head(MOST_TOKENS)
            separators[cells.name] = separator
            tallies.append(tally.with_columns(column=pl.lit(cells.name)))
    if not tallies:
        return []
    kept = pl.concat(tallies).sort("len", descending=True, maintain_order=True)
    kept = kept.head(MOST_CONTENT_FEATURES) if plain else kept
    return [
        Tags(name, separator, tokens, _WORD_WEIGHT if separator == _WORDS else 1.0)
        for name, separator in separators.items()
        if len(tokens := kept.filter(pl.col("column") == name)["token"])
    ]


@record("recommend.encoder")
class Encoder:
    """Sparse features may be many. The dense ones are the same, or their leading directions."""

    fields: list[Measure | Tags]
    projection: Floats | None

    def check(self) -> None:
        require(all(isinstance(field, Measure | Tags) for field in self.fields), "a feature")
        if self.projection is not None:
            require_array(self.projection, np.float32, sum(f.width for f in self.fields), None)

    @classmethod
    def of(
        cls, frame: pl.DataFrame, title: str | None, plain: bool, n_jobs: int | None
    ) -> "Encoder":
        """`plain` keeps numbers in their own units, and leaves out words."""
        words = {name: words_of(name) for name in sorted(frame.columns)}
        lasting = [name for name in words if not STOCK_WORDS.intersection(words[name])]
        measured = [
            name
            for name in lasting
            if (dtype := frame.schema[name]).is_numeric()
            or dtype in (pl.Boolean, pl.Date, pl.Datetime)
            if not ID_WORDS.intersection(words[name][-1:])
        ]
        measures = filter(None, (Measure.of(frame[name], plain) for name in measured))
        others = frame[[name for name in lasting if name not in measured]]
        whole = cls([*measures, *_tags(others, title, plain)], None)
        if plain or whole.width <= MOST_DENSE_FEATURES:
            return whole
        rows = from_scipy(whole.sparse_features(frame).astype(np.float32))
        rng, width = np.random.default_rng(0), MOST_DENSE_FEATURES
        return cls(whole.fields, right_vectors(rows, whole.width, width, _POWER_STEPS, rng, n_jobs))

    @property
    def width(self) -> int:
        """The number of dense features."""
        if self.projection is not None:
            return self.projection.shape[1]
        return sum(field.width for field in self.fields)

    def sparse_features(self, frame: pl.DataFrame) -> Any:
        from scipy import sparse

        parts = [field.encode(frame[field.column]) for field in self.fields]
        return sparse.hstack(parts, "csr") if parts else sparse.csr_array((frame.height, 0))

    def features(self, frame: pl.DataFrame) -> Floats:
        features = self.sparse_features(frame)
        if self.projection is None:
            return features.toarray()
        return features.astype(np.float32) @ self.projection
