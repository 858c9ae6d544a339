"""Group commit: the writes that come while the disk is busy share its next flush."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from likely.server.writes.journal import MOST_IN_A_GROUP, Journal, Receipt, Write


class Commits:
    """For the event loop's thread alone."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._thread = journal, ThreadPoolExecutor(1)
        self._waiting: list[tuple[Write, asyncio.Future[Receipt]]] = []
        self._flushing: asyncio.Task[None] | None = None

    def append(self, write: Write) -> asyncio.Future[Receipt]:
        """Done once the write is on the disk."""
        loop = asyncio.get_running_loop()
        self._waiting.append((write, receipt := loop.create_future()))
        if self._flushing is None:
            self._flushing = loop.create_task(self._flush())
        return receipt

    async def _flush(self) -> None:
        loop = asyncio.get_running_loop()
        while group := self._waiting[:MOST_IN_A_GROUP]:
            del self._waiting[: len(group)]
            writes = [write for write, _ in group]
            try:
                receipts = await loop.run_in_executor(self._thread, self._journal.append, writes)
            except Exception as error:
                for _, waiter in group:
                    if not waiter.cancelled():
                        waiter.set_exception(error)
            else:
                for (_, waiter), receipt in zip(group, receipts, strict=True):
                    if not waiter.cancelled():
                        waiter.set_result(receipt)
        self._flushing = None
