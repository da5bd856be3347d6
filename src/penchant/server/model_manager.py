"""Keeps one worker's serving state in step with the store and with the model file."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from penchant.engine import model_file
from penchant.engine.artifact import ModelArtifact
from penchant.errors import PenchantError
from penchant.io.events.database import StoreError
from penchant.io.events.store import Entry, EventStore
from penchant.server import model_files
from penchant.server.monitoring import Metrics
from penchant.server.serving_state import ServingState, warmed
from penchant.server.settings import Settings

_TICK_SECONDS = 0.25
_RETRY_SECONDS = 1.0
_READ_PATIENCE = 3.0
_WRITE_PATIENCE = 15.0
_FEW_ENTRIES = 200

log = logging.getLogger("penchant")


class ModelManager:
    """Lives on the event loop. Whatever may take long, or wait for a network, goes to a thread."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        if settings.supervisor:  # a store that has taken the place of ours need not know who was forgotten
            settings.supervisor.check_store()
        self._store = EventStore(settings.store, create=settings.supervisor is None)
        self._models: dict[str, ModelArtifact] = {}
        """By version: the one that is served, and the next during a switch."""
        try:
            self._seen = self._load(None)
            self.state = self._open(self._seen)
        except BaseException:
            self._store.close()
            raise
        self.store_error: str | None = None
        self.write_error: str | None = None
        self.model_error: str | None = None
        self._watcher, self._writer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._turn = asyncio.Lock()
        self._checks = self._head_checks = 0
        """How many checks have begun, and how many quick ones found nothing new."""
        self._waiting: list[tuple[Sequence[Entry], asyncio.Future[int]]] = []
        self._writing: asyncio.Task[None] | None = None

    def _load(self, version: str | None) -> str:
        """This version or a later one; given none, the last sound one. Returns which it was."""
        path, supervisor = self._settings.model, self._settings.supervisor
        if supervisor:
            version, artifact = supervisor.model(version, path)
        else:
            version, artifact = model_files.version_of(path), model_file.load(path)
        self._models[version] = artifact
        return version

    def _open(self, version: str) -> ServingState:
        self._store.database.check_files()
        with contextlib.closing(EventStore(self._settings.store)) as store:
            state = ServingState(self._models[version], version, store)
        self._store.database.check_files()
        warmed(state.engine, fully=True)
        return state

    @property
    def is_ready(self) -> bool:
        """All replicas share PostgreSQL, so its failure must not take them all out of a load balancer."""
        return not self._store.is_local or (self.store_error is None and self.write_error is None)

    async def current(self) -> ServingState:
        """With every entry that was committed before this call, unless the store is out of reach."""
        if self.store_error is not None:
            return self.state
        if self._store.is_local:  # asked here and now, but once for all the requests that came together
            arrived = self._head_checks
            await asyncio.sleep(0)
            if self._head_checks == arrived and not self._turn.locked():
                with contextlib.suppress(StoreError):
                    self._head_checks += self._store.head() == self.state.head
            if self._head_checks != arrived and not self._turn.locked():
                return self.state
        await self._catch_up()
        return self.state

    async def _catch_up(self, check_files: bool = False) -> None:
        begun, was_up = self._checks, self.store_error is None
        async with self._turn:
            if was_up and self.store_error is not None:  # one wait for a silent store is enough
                return
            if self._checks != begun:  # a check that began after this call did has answered for it
                return
            self._checks += 1
            try:
                if check_files or not was_up:
                    self._store.database.check_files()
                await self._read_on()
                error = None
            except (PenchantError, TimeoutError) as failure:
                error = str(failure) or f"The store {self._store.name} does not answer."
        if (error is None) != (self.store_error is None):
            log.log(logging.ERROR if error else logging.INFO, error or "The store is back.")
        self.store_error = error
        self._metrics.set_store_up(error is None)

    async def check(self) -> None:
        """Bring `store_error` and `write_error` up to date, as far as that needs no network."""
        if not self._store.is_local:
            return
        try:
            self._store.database.check_files()
        except StoreError:
            await self._catch_up(check_files=True)
            return
        try:
            self._store.database.check_space()
        except StoreError as error:
            self._set_write_error(error)

    def _set_write_error(self, error: BaseException | None) -> None:
        if (error is None) != (self.write_error is None):
            log.log(logging.ERROR if error else logging.INFO, error or "The store takes writes again.")
        self.write_error = None if error is None else str(error)

    def _try_writing(self) -> None:
        self._store.database.check_space(by_writing=True)
        self._store.append([])

    async def _retry_writing(self) -> None:
        """A worker that is not ready gets no writes, so it must find out by itself when they work again."""
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            if self.write_error is not None:
                with contextlib.suppress(StoreError):
                    await asyncio.get_running_loop().run_in_executor(self._writer, self._try_writing)
                    self._set_write_error(None)

    async def _asked(self, question: Callable[..., Any], *arguments: Any) -> Any:
        answer = asyncio.get_running_loop().run_in_executor(self._watcher, question, *arguments)
        return await asyncio.wait_for(answer, _READ_PATIENCE)

    async def _read_on(self) -> None:
        state, store = self.state, self._store
        head = store.head() if store.is_local else await self._asked(store.head)
        if head == state.head:
            return
        is_quick = store.is_local and head.number - state.head.number < _FEW_ENTRIES
        heads = state.head, head
        if not (store.continues(*heads) if is_quick else await self._asked(store.continues, *heads)):
            log.warning("The store was replaced, or restored from a backup. Reading it again.")
            self.state = await asyncio.to_thread(self._open, state.version)
        else:
            pages = store.entries(state.head.number, head.number)
            entries: list[Entry] = []
            while (
                page := next(pages, None) if is_quick else await self._asked(next, pages, None)
            ) is not None:
                entries += page
            if changes := [entry for entry in entries if entry.kind == "item"]:
                try:
                    state.use(await asyncio.to_thread(state.with_items, changes))
                except Exception:  # they are in the store, and must not block all that comes after them
                    log.exception("Some changes to items could not be applied.")
            state.absorb(entries)
            state.head = head

    async def write(self, entries: Sequence[Entry]) -> int:
        """Returns how many were new, once they are durable. Writes that wait together commit together."""
        done: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._waiting.append((entries, done))
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._commit())
        try:
            new = await asyncio.wait_for(done, _WRITE_PATIENCE)
            if entries and entries[0].kind == "forget":
                await asyncio.get_running_loop().run_in_executor(self._writer, self._store.checkpoint)
            return new
        except TimeoutError:
            raise StoreError(f"The store {self._store.name} does not answer.") from None

    async def _commit(self) -> None:
        while group := [(entries, done) for entries, done in self._waiting if not done.done()]:
            self._waiting = []
            batches = [entries for entries, _ in group]
            commit = asyncio.get_running_loop().run_in_executor(self._writer, self._store.append, batches)
            await asyncio.wait([commit])
            if isinstance(error := commit.exception(), StoreError):
                self._set_write_error(error)
            if not error and self.store_error:
                await self._catch_up()
            for place, (_, done) in enumerate(group):
                if not done.done():
                    done.set_exception(error) if error else done.set_result(commit.result()[place])
        self._waiting = []

    async def watch(self) -> None:
        await asyncio.gather(self._follow(), self._retry_writing())

    async def _follow(self) -> None:
        """A new file is opened once it has stood still for a tick, so one half written is seldom met."""
        last = self._seen
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            await self.check()
            await self._catch_up()
            version = model_files.version_of(self._settings.model)
            if version == last != self._seen and self.store_error is None:
                await self._switch(version)
            last = version

    async def _switch(self, version: str) -> None:
        try:
            if version not in self._models:
                version = await asyncio.to_thread(self._load, version)
            state = await asyncio.to_thread(self._open, version)
        except StoreError:
            return
        except Exception as error:
            before, self.model_error = self.model_error, str(error) or repr(error)
            may_pass = isinstance(error, model_files.UnreadableError) or isinstance(error.__cause__, OSError)
            if may_pass and before == self.model_error:
                return
            log.error("The old model goes on serving. %s", self.model_error)
            version = self._seen if may_pass else version
        else:
            async with self._turn:
                self.state, self.model_error = state, None
                with contextlib.suppress(StoreError, TimeoutError):
                    await self._read_on()
            log.info("Serving the new model file, version %s.", version)
        self._seen, self._models = version, {self.state.version: self._models[self.state.version]}
        self._metrics.count_model_load("failed" if self.model_error else "done")

    def close(self) -> None:
        self._writer.shutdown()
        self._watcher.shutdown(wait=False, cancel_futures=True)
        self._store.close()
