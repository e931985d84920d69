"""Who is told of a workspace's notes and new jobs."""

from collections.abc import Callable
from dataclasses import dataclass

from bayesloom.engine.notes import pass_on
from bayesloom.engine.running.jobs import Job


@dataclass
class Listeners:
    """A front end replaces these, to show remarks and each job as it starts."""

    on_note: Callable[[str], None] = pass_on
    on_job: Callable[[Job], None] = lambda job: None
