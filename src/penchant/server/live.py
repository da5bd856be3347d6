"""Keeps one worker's edition in step with the store and with the model file."""

import asyncio
import contextlib
import logging
import multiprocessing
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from penchant.data.account import Position
from penchant.database import StoreError
from penchant.journal import Entry, Journal
from penchant.server import model_files
from penchant.server.edition import Edition, warmed
from penchant.server.monitoring import Metrics
from penchant.server.settings import Settings

_TICK_SECONDS = 0.25
_READ_PATIENCE = 3.0
_WRITE_PATIENCE = 15.0
_FEW_ENTRIES = 200

log = logging.getLogger("penchant")


class Live:
    """Lives on the event loop. Whatever may take long, or wait for a network, goes to a thread."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        self._journal = Journal(settings.store, create=True)
        self._seen = model_files.last_good_version(settings)
        self.edition = self._open(self._seen)
        self.store_error: str | None = None
        self.model_error: str | None = None
        self._watcher, self._writer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._turn = asyncio.Lock()
        self._checks = self._glances = 0
        """How many checks have begun, and how many quick ones found nothing new."""
        self._waiting: list[tuple[Sequence[Entry], asyncio.Future[int]]] = []
        self._writing: asyncio.Task[None] | None = None

    def _open(self, version: str) -> Edition:
        contents, journal = model_files.open_copy(self._settings, version), Journal(self._settings.store)
        with contextlib.closing(journal):
            edition = Edition(contents, version, journal)
        warmed(edition.derived, fully=True)
        return edition

    async def current(self) -> Edition:
        """With every entry that was committed before this call, unless the store is out of reach."""
        if self.store_error is not None:
            return self.edition
        if self._journal.is_local:  # asked here and now, but once for all the requests that came together
            arrived = self._glances
            await asyncio.sleep(0)
            if self._glances == arrived and not self._turn.locked():
                with contextlib.suppress(StoreError):
                    self._glances += Position(*self._journal.head()) == self.edition.position
            if self._glances != arrived and not self._turn.locked():
                return self.edition
        await self._catch_up()
        return self.edition

    async def _catch_up(self) -> None:
        begun = self._checks
        async with self._turn:
            if self._checks != begun:  # a check that began after this call did has answered for it
                return
            self._checks += 1
            try:
                await self._read_on()
                error = None
            except (StoreError, TimeoutError) as failure:
                error = str(failure) or f"The store {self._journal.name} does not answer."
        if (error is None) != (self.store_error is None):
            log.log(logging.ERROR if error else logging.INFO, error or "The store is back.")
        self.store_error = error
        self._metrics.store_up.set(error is None)

    async def _asked(self, question: Callable[..., Any], *arguments: Any) -> Any:
        answer = asyncio.get_running_loop().run_in_executor(self._watcher, question, *arguments)
        return await asyncio.wait_for(answer, _READ_PATIENCE)

    async def _read_on(self) -> None:
        edition, journal = self.edition, self._journal
        head = Position(*(journal.head() if journal.is_local else await self._asked(journal.head)))
        if head.shared_with(edition.position) != edition.position.number:
            log.warning("The store was replaced, or restored from a backup. Reading it again.")
            self.edition = await asyncio.to_thread(self._open, edition.version)
        elif head != edition.position:
            pages = journal.entries(edition.position.number, head.number)
            is_quick = journal.is_local and head.number - edition.position.number < _FEW_ENTRIES
            entries: list[Entry] = []
            while (
                page := next(pages, None) if is_quick else await self._asked(next, pages, None)
            ) is not None:
                entries += page
            if changes := [entry for entry in entries if entry.kind == "item"]:
                try:
                    edition.use(await asyncio.to_thread(edition.with_items, changes))
                except Exception:  # they are in the store, and must not block all that comes after them
                    log.exception("Some changes to items could not be applied.")
            edition.absorb(entries)
            edition.position = head

    async def write(self, entries: Sequence[Entry]) -> int:
        """Returns how many were new, once they are durable. Writes that wait together commit together."""
        done = asyncio.get_running_loop().create_future()
        self._waiting.append((entries, done))
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._commit())
        try:
            return await asyncio.wait_for(done, _WRITE_PATIENCE)
        except TimeoutError:
            raise StoreError(f"The store {self._journal.name} does not answer.") from None

    async def _commit(self) -> None:
        while group := [(entries, done) for entries, done in self._waiting if not done.done()]:
            self._waiting = []
            batches = [entries for entries, _ in group]
            commit = asyncio.get_running_loop().run_in_executor(
                self._writer, self._journal.append, batches, self.edition.position.number
            )
            await asyncio.wait([commit])
            if not (error := commit.exception()) and self.store_error:
                await self._catch_up()
            for place, (_, done) in enumerate(group):
                if not done.done():
                    done.set_exception(error) if error else done.set_result(commit.result()[place])
        self._waiting = []

    async def watch(self) -> None:
        """A new file is opened once it has stood still for a tick, so one half written is seldom met."""
        last, parent = self._seen, multiprocessing.parent_process()
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if parent is not None and not parent.is_alive():
                signal.raise_signal(signal.SIGTERM)
            await self._catch_up()
            version = model_files.version_of(self._settings.model)
            if version == last != self._seen and self.store_error is None:
                await self._switch(version)
            last = version

    async def _switch(self, version: str) -> None:
        try:
            edition = await asyncio.to_thread(self._open, version)
        except StoreError:
            return
        except Exception as error:
            before, self.model_error = self.model_error, str(error) or repr(error)
            may_pass = isinstance(error.__cause__, OSError)  # such as a full disk, so it is tried again
            if may_pass and before == self.model_error:
                return
            log.error("The old model goes on serving. %s", self.model_error)
            version = self._seen if may_pass else version
        else:
            async with self._turn:
                self.edition, self.model_error = edition, None
                with contextlib.suppress(StoreError, TimeoutError):
                    await self._read_on()
            log.info("Serving the new model file, version %s.", version)
        self._seen = version
        self._metrics.model_loads.labels("failed" if self.model_error else "done").inc()

    def close(self) -> None:
        self._writer.shutdown()
        self._watcher.shutdown(wait=False, cancel_futures=True)
        self._journal.close()
