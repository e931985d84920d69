PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --locked

# Outside the source tree, numba's cache survives a reinstall of the package.
export NUMBA_CACHE_DIR ?= $(CURDIR)/.numba_cache

.PHONY: demo lab test check

demo: $(UV)
	$(RUN) --no-dev --group demo jupyter nbconvert --to notebook --execute --log-level=WARN \
		--output-dir demo_notebooks/out demo_notebooks/tour.ipynb
	@ls $(CURDIR)/demo_notebooks/out/dependence.png $(CURDIR)/demo_notebooks/out/dependence.html

lab: $(UV)
	$(RUN) --no-dev --group demo jupyter lab demo_notebooks/tour.ipynb

test: $(UV)
	$(RUN) pytest -n 2

check: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet "uv==0.14.0"
