"""Parameters in scikit-learn's manner, without importing it, and saving."""

import html
import inspect
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, ClassVar, Generic, Self, TypeVar

from likely._forks import require_polars_threads
from likely._model.file import write_model
from likely._model.records import require
from likely.errors import LikelyError, NotFittedError, listed

State = TypeVar("State")


@cache
def _not_fitted(for_sklearn: bool) -> type[NotFittedError]:
    """Code that uses scikit-learn catches its class of the error."""
    if not for_sklearn:
        return NotFittedError
    from sklearn import exceptions

    # Pickle cannot find this class by its name, and a parallel search pickles its errors.
    members = {"__reduce__": lambda error: (_not_fitted_error, error.args)}
    return type("NotFittedError", (NotFittedError, exceptions.NotFittedError), members)


def _not_fitted_error(message: str) -> NotFittedError:
    return _not_fitted("sklearn" in sys.modules)(message)


def _plain(value: Any) -> Any:
    """Column names may have come as a set, an array or a pandas index."""
    if isinstance(value, Mapping):
        return dict(value)
    return (
        value if isinstance(value, str | tuple) or not isinstance(value, Iterable) else list(value)
    )


class Estimator(ABC, Generic[State]):
    """`__init__` only stores parameters. All that `fit` learns is one record, `_state`."""

    _kind: ClassVar[str]
    _state_type: ClassVar[type]
    _state: State
    # A server's journal, and the last write of it that the model holds. `fit` clears it.
    journal_mark_: tuple[str, int] | None = None

    @abstractmethod
    def summary(self) -> str:
        """What was learned, guessed and skipped, in plain words."""

    @property
    def _fitted(self) -> State:
        try:
            return self._state
        except AttributeError:
            message = f"This {type(self).__name__} is not fitted. Call fit first, or likely.load."
            raise _not_fitted_error(message) from None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self._defaults().keys():
            raise LikelyError(
                f"{type(self).__name__} has no parameter {listed(sorted(unknown))}. "
                f"It has {listed(self._defaults(), 99)}."
            )
        vars(self).update(params)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, whole or not at all. `likely.load` opens it."""
        require_polars_threads("save a model")
        write_model(path, self._kind, self._content())

    def _content(self) -> dict[str, Any]:
        # The number of threads belongs to the machine, not to the model.
        params = {name: _plain(value) for name, value in self.get_params().items()}
        params["n_jobs"] = None
        return {"params": params, "state": self._fitted, "journal": self.journal_mark_}

    @classmethod
    def _restore(cls, content: dict[str, Any]) -> Self:
        require(isinstance(content["state"], cls._state_type), "the kind of model")
        model = cls(**content["params"])
        model._state = content["state"]
        if (mark := content.get("journal")) is not None:
            model.journal_mark_ = str(mark[0]), int(mark[1])
        return model

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (
            f"{k}={v!r}" for k, v in self.get_params().items() if repr(v) != repr(defaults[k])
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def _repr_html_(self) -> str:
        text = f"{self!r}\n\n{self.summary()}" if self.__sklearn_is_fitted__() else repr(self)
        return f'<pre style="white-space: pre-wrap">{html.escape(text)}</pre>'
