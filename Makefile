PYTHON ?= python3
# Absolute, since Python warns about sys.prefix when its path contains "..".
BIN := $(CURDIR)/.venv/bin

.PHONY: demo test lint bench generated

demo: .venv/.installed
	$(BIN)/umlrl generate models/festo/festo.xmi
	cd generated && $(BIN)/python -m festo train

# Many tests start Python, which would compile all its imports each time if it kept no bytecode.
test: .venv/.dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench-no-deps
	for each in environments scale starting learning solving controller language; do \
		$(BIN)/python benchmarks/$$each.py || exit; done

generated: .venv/.installed
	$(BIN)/python -m umlrl.frontend.syntax.table_generator
	for each in festo/festo.xmi lake/lake.use flowline/flowline.use; do \
		$(BIN)/umlrl generate models/$$each --force || exit; done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@ .venv/.installed

# pyproject.toml gives the reason for these options, at the group.
.venv/.bench-no-deps: .venv/.bench
	$(BIN)/pip install --quiet --no-deps --ignore-requires-python --group bench-no-deps
	touch $@
