"""How `make docs` builds the manual into a site.

The source folder is the repository's root, so that one relative link serves both the site and a reader of the files.
"""

import sys
from importlib import metadata
from pathlib import Path

from sphinx.application import Sphinx

import bayesloom

# `bayesloom.charts` is an attribute that holds a module, and autodoc can only import modules.
sys.modules["bayesloom.charts"] = bayesloom.charts

SITE = Path(__file__).parent / "site"

project = "bayesloom"
release = metadata.version(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]

root_doc = "docs/index"
include_patterns = ["docs/**", "demo_notebooks/README.md", "CHANGELOG.md", "CONTRIBUTING.md"]
exclude_patterns = [".*", "build", "docs/site"]
templates_path = [str(SITE)]
myst_heading_anchors = 4
# Pygments' SQL lexer rejects parts of BQL, such as a dot command's options. It then highlights what it can.
suppress_warnings = ["misc.highlighting_failure"]
# Only dashes are made typographic, so that quoted text can be pasted into a query.
smartquotes_action = "D"

default_role = "code"
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
# Without this, a name such as `refined_` loses its last underscore.
strip_signature_backslash = True
napoleon_google_docstring = False
# Types are written in words, as in "list of labels", so they are shown as text and not looked up.
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme = "furo"
html_title = project
html_copy_source = False
html_show_copyright = False
# Excerpts are fetched page by page, which a browser forbids when the site is opened from disk.
html_show_search_summary = False
html_static_path = ["site/style.css"]
html_css_files = ["style.css"]


def append_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """Give the home page the sidebar's tables of contents, which would be clutter to a reader of the file."""
    if page == root_doc:
        source[0] += "\n" + (SITE / "navigation.txt").read_text()


def skip_foreign_members(app: Sphinx, kind: str, name: str, member: object, skip: bool, options: object) -> bool:
    """Leave out the methods that scikit-learn gives each estimator. Their docstrings link into its own manual."""
    return skip or str(getattr(member, "__module__", "")).startswith("sklearn.")


def setup(app: Sphinx) -> None:
    app.connect("source-read", append_navigation)
    app.connect("autodoc-skip-member", skip_foreign_members)
