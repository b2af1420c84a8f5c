"""An adapter's operation as a generator of calls on a searcher, so that it is written once for sync and async."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, TypeAlias, TypeVar

from hybridsearcher.errors import UnsupportedError

T = TypeVar("T")
Job: TypeAlias = Generator[Callable[[], Any], Any, T]
"""Yields each call to make, and is sent its result or has its error thrown in."""


def call(method: Callable[..., Any], *arguments: Any, **options: Any) -> Job[Any]:
    return (yield partial(method, *arguments, **options))


def scan(docs: Any, *arguments: Any, **options: Any) -> Job[list[dict[str, Any]]]:
    """All of a scan, as the frameworks return lists."""

    async def listed_async() -> list[dict[str, Any]]:
        async with docs.scan(*arguments, **options) as documents:
            return [document async for document in documents]

    def listed() -> list[dict[str, Any]]:
        with docs.scan(*arguments, **options) as documents:
            return list(documents)

    found: list[dict[str, Any]] = yield listed_async if _is_async(docs) else listed
    return found


def run(docs: Any, job: Job[T]) -> T:
    if _is_async(docs):
        raise UnsupportedError("This adapter has an async searcher, so only its async methods can be used.")
    resume = partial(job.send, None)
    while True:
        try:
            step = resume()
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            resume = partial(job.send, step())
        except Exception as error:
            resume = partial(job.throw, error)


async def run_async(docs: Any, job: Job[T]) -> T:
    """A sync searcher serves on a worker thread."""
    if not _is_async(docs):
        return await asyncio.to_thread(run, docs, job)
    resume = partial(job.send, None)
    while True:
        try:
            step = resume()
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            resume = partial(job.send, await step())
        except Exception as error:
            resume = partial(job.throw, error)


def _is_async(docs: Any) -> bool:
    return inspect.iscoroutinefunction(docs.search)
