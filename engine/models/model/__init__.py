"""`Model`, the one base of all models, with a file for each of its jobs.

To add a kind of model, start with `base`, which lists what a subclass provides. `public` has what users call, and it
rests on `encoding`, `fitting` and `parallel`.

A leading underscore keeps a member of a model out of users' completions and out of the API reference. All of `models/`
may call and override it.
"""

from bayesloom.engine.models.model.public import Model

__all__ = ["Model"]
