PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --locked
DEMO := $(RUN) --no-dev --group demo
OUT := $(CURDIR)/demo_notebooks/out
SITE := $(CURDIR)/build/site

# Outside the source tree, numba's cache survives a reinstall of the package.
export NUMBA_CACHE_DIR ?= $(CURDIR)/.numba_cache

.PHONY: demo lab test check docs bench release-check

demo: $(UV)
	$(DEMO) jupyter nbconvert --to notebook --execute --log-level=WARN --output-dir "$(OUT)" demo_notebooks/tour.ipynb
	@echo "The heatmap:   $(OUT)/dependence.png"
	@echo "               $(OUT)/dependence.html"
	@echo "A full report: $(OUT)/report.html"

# An editable install leaves out data files, so Lab is told where the highlighter is.
lab: $(UV)
	$(DEMO) jupyter lab demo_notebooks --LabApp.default_url=/lab/tree/tour.ipynb \
		--LabApp.extra_labextensions_path="$(CURDIR)/nbext/labextensions"

test: $(UV)
	$(RUN) pytest -n 2 --dist loadgroup

check: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

# A warning, such as a broken link or a malformed docstring, fails the build.
docs: $(UV)
	rm -rf docs/api "$(SITE)"
	$(RUN) --group docs sphinx-build --quiet --fail-on-warning --conf-dir docs . "$(SITE)"
	@echo "The manual: $(SITE)/docs/index.html"

# Prints the README's figures.
bench: $(UV)
	$(RUN) --group bench python benchmarks/headline.py

# Builds several environments from the last commit, so it needs a network and is no part of `make test`.
release-check: $(UV)
	$(RUN) pytest tests/release.py -v -o faulthandler_timeout=7200

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet "uv==0.14.0"
