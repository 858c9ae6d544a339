"""From the settings to the models, ready to answer."""

from pathlib import Path

from likely._model.file import ModelFile
from likely.alerting.delivery import receivers
from likely.errors import LikelyError
from likely.server.answers import keep_warnings_for_replies
from likely.server.models import Slot, log
from likely.server.settings import Settings
from likely.server.writes.detector import DetectorReplica
from likely.server.writes.journal import journal_path
from likely.server.writes.recommender.replica import RecommenderReplica
from likely.server.writes.replica import STORAGE_ERRORS


def _read_only(path: Path) -> Slot:
    if journal_path(path).exists():
        log.info("%s has a journal. Without --writable, only folded writes count.", path.stem)
    return Slot(path)


def _writable(path: Path, settings: Settings) -> Slot:
    try:
        if ModelFile(path).kind == "recommend":
            return RecommenderReplica(path)
        return DetectorReplica(path, receivers(settings.alertmanager, settings.webhook))
    except STORAGE_ERRORS as error:
        raise LikelyError(
            f"Cannot keep a journal beside {path}: {error}. Check the folder's permissions and "
            "free space."
        ) from error


def open_models(settings: Settings) -> dict[str, Slot]:
    keep_warnings_for_replies()
    paths = map(Path, settings.paths)
    if not settings.writable:
        return {path.stem: _read_only(path) for path in paths}
    slots = {path.stem: _writable(path, settings) for path in paths}
    watches = any(isinstance(slot, DetectorReplica) and slot.can_watch for slot in slots.values())
    if not watches and (settings.alertmanager, settings.webhook) != (None, None):
        raise LikelyError("No model here can raise alerts. Serve a detector fitted with --time.")
    return slots
