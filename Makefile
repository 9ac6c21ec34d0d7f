PYTHON ?= python3
VENV ?= .venv

.PHONY: demo docs test

# Train the gallery's car, print its cost beside the optimum, and write its report to car.html.
demo: $(VENV)/.installed
	$(VENV)/bin/python examples/car.py

# Build the manual. Its first page is site/index.html.
docs: $(VENV)/.installed-docs
	$(VENV)/bin/zensical build --clean --strict

test: $(VENV)/.installed-dev
	$(VENV)/bin/python -m pytest -n 2 --dist loadfile

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-docs: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/python -m pip install --quiet --editable '.[docs]'
	@touch $@ $(VENV)/.installed

$(VENV)/.installed-dev: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/python -m pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.installed $(VENV)/.installed-docs

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { \
		echo "dualwire needs Python 3.14 or newer, and '$(PYTHON)' is older or missing." >&2; \
		echo "Name another one, as in: make $(or $(MAKECMDGOALS),demo) PYTHON=python3.14" >&2; \
		exit 1; }
	$(PYTHON) -m venv $(VENV)
