"""What CREATE does about a name that is taken. Running a cell again must never cost a long analysis."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

from bayesloom.engine.bql.commands.arguments import name_and_offset
from bayesloom.engine.bql.items import is_name
from bayesloom.engine.bql.parser import Cursor
from bayesloom.engine.bql.tokens import Token, unquote
from bayesloom.engine.errors import Error
from bayesloom.engine.notes import Caution
from bayesloom.engine.store.catalog import Catalog, Generator, Population
from bayesloom.engine.store.tables import name_taken
from bayesloom.engine.workspace import Workspace

# A replacement is built under this name, since its query may read the table that it replaces.
_DRAFT = "bayesloom:draft"

_MOST_SECONDS_LOST = 60
# A first fit this brief counts as finished, so that Run All does not race it.
_MOMENT_SECONDS = 1
# The time that fitting took is not stored, so it is reckoned from the size of the work.
_CELLS_A_SECOND, _FIXED_CELLS, _SWEEPS_IN_FIRST_FIT = 2e7, 20_000, 13


class Creation(NamedTuple):
    """What a CREATE is to make, and what it says to do if the name is taken."""

    kind: str
    name: str
    offset: int | None
    or_replace: bool = False
    if_not_exists: bool = False
    # It was given no name, and takes its parent's.
    implicit: bool = False

    @classmethod
    def read(cls, cursor: Cursor, kind: str, parent_kind: str) -> tuple[Self, Token]:
        """Read `[IF NOT EXISTS] [name] FOR parent`, or `name IF NOT EXISTS FOR parent`. The parent comes second."""
        if_not_exists = cursor.accept("IF NOT EXISTS")
        is_named_for = cursor.sees("FOR IF NOT EXISTS") or (cursor.sees("FOR FOR") and is_name(cursor.peek(2)))
        name = None
        if is_named_for or not cursor.accept("FOR"):
            name = cursor.name()
            if_not_exists = if_not_exists or cursor.accept("IF NOT EXISTS")
            cursor.expect("FOR")
        parent = cursor.name(parent_kind)
        if not unquote(name or parent):
            raise Error("A name cannot be empty.", (name or parent).start_pos)
        return cls(
            kind, *name_and_offset(name or parent), "REPLACE" in cursor.opening, bool(if_not_exists), not name
        ), parent

    def with_parent(self, parent: str) -> Self:
        """The same, named as the catalog spells the parent if it takes the parent's name."""
        return self._replace(name=parent) if self.implicit else self

    def keeps_existing(self, holder: object | None) -> bool:
        """Whether the name's present holder is to stay. An error if there is one, and nothing was said of it."""
        if self.if_not_exists and self.or_replace:
            raise Error("Say OR REPLACE or IF NOT EXISTS, not both.", self.offset)
        if holder and not self.if_not_exists and not self.or_replace:
            raise name_taken(self.kind, self.name, self.offset)
        return bool(holder) and self.if_not_exists

    def require_no_clash(self, parent: str, siblings: Sequence[Population | Generator]) -> None:
        """Refuse to put an object beside others of its parent, if it or one of them goes by the parent's name."""
        if siblings and (self.implicit or siblings[0].implicit):
            raise Error(
                f"{parent!r} has the {self.kind} {siblings[0].name!r} already, and one that was given no name must be "
                f"the only one. Name each {self.kind} as you create it.",
                self.offset,
            )


class _FittingEffort(NamedTuple):
    """The fitting that has gone into a generator."""

    generator: Generator
    n_models: int
    seconds: float
    # Models are in the middle of their first fit, of which nothing is saved until it ends.
    is_running: bool

    @classmethod
    def of(cls, workspace: Workspace, generator: Generator) -> Self:
        catalog = workspace.catalog
        population, statuses = catalog.population_of(generator), catalog.models(generator).values()
        n_rows = catalog.tables.count(population.table)
        n_cells = min(n_rows, generator.settings.subsample or n_rows) * len(catalog.variables(population))
        sweep_seconds = (n_cells + _FIXED_CELLS) / _CELLS_A_SECOND
        iterations = [status.iterations for status in statuses if status.revision is not None]
        n_sweeps = sum(iterations) + (_SWEEPS_IN_FIRST_FIT - 1) * len(iterations)
        if (job := workspace.jobs.running_for(generator)) is None:
            return cls(generator, len(iterations), n_sweeps * sweep_seconds, False)
        first_fit_seconds = (len(statuses) - len(iterations)) * _SWEEPS_IN_FIRST_FIT * sweep_seconds
        seconds = max(n_sweeps * sweep_seconds, job.progress.elapsed)
        return cls(generator, len(iterations), seconds, first_fit_seconds > _MOMENT_SECONDS)

    def __str__(self) -> str:
        models = f" with {self.n_models} fitted model{'s' * (self.n_models > 1)}" if self.n_models else ""
        return f"generator {self.generator.name!r}{models}"


@contextmanager
def guard_against_lost_work(workspace: Workspace, creation: Creation) -> Iterator[None]:
    """A transaction that reports what it has dropped, and is undone if that includes a long or running analysis."""
    catalog = workspace.catalog
    with workspace.database.transaction():
        populations, works = (
            catalog.populations(),
            [_FittingEffort.of(workspace, known) for known in catalog.generators()],
        )
        yield
        living = {generator.id for generator in catalog.generators()}
        lost = [work for work in works if work.generator.id not in living]
        running = [work for work in lost if work.is_running]
        if running or sum(work.seconds for work in lost) > _MOST_SECONDS_LOST:
            longest = max(running or lost, key=lambda work: work.seconds)
            raise Error(
                f"Replacing {creation.kind} {creation.name!r} would discard a {'running' if running else 'long'} "
                f"analysis: {longest}. To keep it, say IF NOT EXISTS in place of OR REPLACE. To discard it, first "
                f"DROP GENERATOR {longest.generator.name}.",
                creation.offset,
            )
        dropped = [f"population {old.name!r}" for old in populations if not catalog.find_population(old.name)]
        dropped += [str(work) for work in lost if work.n_models or not catalog.find_generator(work.generator.name)]
    if lost:
        workspace.jobs.stop_orphans()
    if dropped:
        workspace.notify(Caution(f"Replacing {creation.kind} {creation.name!r} dropped {', '.join(dropped)}."))


@contextmanager
def build_replacement(catalog: Catalog, name: str) -> Iterator[str]:
    """Give the name to build a table under. It then replaces `name`, whose populations stay if no cell differs."""
    tables = catalog.tables
    if (old_name := tables.find(name)) is None:
        yield name
        return
    yield _DRAFT
    if catalog.populations(name) and tables.are_equal(name, _DRAFT):
        tables.drop(name)
        tables.rename(_DRAFT, old_name)
    else:
        catalog.drop_table(name)
        tables.rename(_DRAFT, name)
