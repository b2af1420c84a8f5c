"""The files that a copy and its catch-ups share: the checkpoint, the ledger of ids and the rejected documents."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.migration.checkpoint import Checkpoint, options_digest
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.rejects import check_replaceable, export
from hybridsearcher.migration.reports import MOST_LISTED
from hybridsearcher.migration.route import Part, Route
from hybridsearcher.schema import Id
from hybridsearcher.values import wrong_type

FileName: TypeAlias = str | os.PathLike[str] | None


class ProgressFiles:
    """With no `path`, nothing outlives the run."""

    def __init__(self, route: Route, path: Path | None, ledger: Ledger, rejected_file: Path | None) -> None:
        self._route, self.path, self.ledger, self._rejected_file = route, path, ledger, rejected_file

    def save(self, state: Checkpoint) -> None:
        """The ledger goes first. If it is ahead after a kill, the same documents only make the same entries again."""
        state.rejected, state.supplied = self.ledger.rejected_count(), sorted(self._route.supplied)
        if self.path is not None:
            self.ledger.commit()
            state.save(self.path)

    def export_rejected(self) -> dict[str, Any]:
        """Write the file of rejected documents, and give what a report says of them."""
        return {
            "rejected_file": export(self.ledger, self._rejected_file),
            "rejected_count": self.ledger.rejected_count(),
            "rejected": {key: reason for key, reason, _ in islice(self.ledger.rejected(), MOST_LISTED)},
        }


@contextmanager
def open_files(route: Route, checkpoint: FileName, rejected_file: FileName) -> Iterator[ProgressFiles]:
    path, rejected = (
        file_for("checkpoint", checkpoint, route.part),
        file_for("rejected_file", rejected_file, route.part),
    )
    if path is not None and path == rejected:
        raise InvalidInputError("checkpoint and rejected_file must be different files.")
    rejected = rejected or (path and path.with_name(f"{path.name}.rejected.jsonl"))
    check_replaceable(rejected)
    with Ledger(path and _ledger_path(path)) as ledger:
        yield ProgressFiles(route, path, ledger, rejected)


@contextmanager
def copied_ids(checkpoint: FileName, part: Part | None = None) -> Iterator[Ledger | None]:
    """The ledger beside this checkpoint, if there is one and no copy or catch-up is using it."""
    with ExitStack() as stack:
        ledger = None
        if (path := file_for("checkpoint", checkpoint, part)) is not None and _ledger_path(path).exists():
            with suppress(InvalidInputError):
                ledger = stack.enter_context(Ledger(_ledger_path(path)))
        yield ledger


def record_repairs(checkpoint: FileName, held: Ledger | None, targets: dict[Id, Id]) -> None:
    """So that a catch-up deletes these documents too, once the source has lost them. `held` is an open ledger."""
    count = saved_parts(checkpoint)
    for part in [None] if count is None else [Part(number, count) for number in range(count)]:
        if share := {source: target for source, target in targets.items() if part is None or part.holds(source)}:
            with copied_ids(checkpoint, part) if held is None else nullcontext(held) as ledger:
                if ledger is not None:
                    ledger.record_repaired(share)


def _ledger_path(checkpoint: Path) -> Path:
    return checkpoint.with_name(f"{checkpoint.name}.ids")


def file_for(what: str, name: FileName, part: Part | None) -> Path | None:
    """Each part has a file of its own, so that all can be given one name."""
    if name is None:
        return None
    if not isinstance(name, str | os.PathLike):
        raise wrong_type(what, "a file's path", name)
    path = Path(name).expanduser().resolve()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InvalidInputError(f"{what} must name a file in a folder that exists, unlike {path}.")
    return path if part is None else path.with_name(f"{path.name}.part-{part.number}-of-{part.of}")


def saved_parts(checkpoint: FileName) -> int | None:
    """Into how many parts the copy with this checkpoint was split, if it was."""
    if (path := file_for("checkpoint", checkpoint, None)) is None or path.exists():
        return None
    names = (file.name for file in path.parent.iterdir() if file.name.startswith(f"{path.name}.part-"))
    counts = {int(count) for name in names if (count := name.rpartition("-of-")[2]).isdecimal()}
    if len(counts) > 1:
        raise InvalidInputError(f"The parts of {path} come from copies that were split in different ways. Give part.")
    return next(iter(counts), None)


def load_checkpoint(route: Route, path: Path | None) -> Checkpoint | None:
    """The saved state, if there is one. It must be this copy's, though its target may have been made again."""
    if path is None or (saved := Checkpoint.load(path)) is None:
        return None
    source = route.source.describe()
    identity = route.target.describe().identity if route.target.exists() else None
    for differs, what in (
        (saved.source_identity != source.identity, f"from another source, {saved.source_url}"),
        (saved.source_created not in (None, source.created), "from a source that has since been made again"),
        (
            saved.target_identity != identity and saved.target_url != str(route.target.url),
            f"to another target, {saved.target_url}",
        ),
        (saved.options != options_digest(route), "with another schema, rename, transform or filter"),
    ):
        if differs:
            raise InvalidInputError(f"The checkpoint {path} belongs to a copy {what}. Name another file, or delete it.")
    route.supplied.update(saved.supplied)
    return saved


def target_is_gone(route: Route, saved: Checkpoint) -> bool:
    """Whether the index that the checkpoint was filling has been dropped, or made again."""
    if not route.target.exists():
        return True
    target = route.target.describe()
    return saved.target_identity != target.identity or saved.target_created not in (None, target.created)
