PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test quick lint install docs constraints

demo: $(VENV)/.installed
	$(VENV)/bin/topictree demo

# One process more than two cores, because many tests mostly wait.
test: $(VENV)/.installed-dev
	$(VENV)/bin/pytest --numprocesses 3

quick: $(VENV)/.installed-dev
	$(VENV)/bin/pytest --numprocesses 2 --quiet @tests/quick.txt

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

install: $(VENV)/.installed

docs: $(VENV)/.installed
	$(VENV)/bin/python docs/settings.py > docs/settings.md

# Pin what the environment holds now. Upgrade packages in it first, and run the tests.
constraints: $(VENV)/.installed-dev
	$(VENV)/bin/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "topictree needs Python 3.11 or later: run make PYTHON=python3.12, say.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml topictree/__init__.py constraints.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml topictree/__init__.py constraints.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ $(VENV)/.installed
