# Each target installs what it needs into $(VENV) first.
PYTHON ?= python3
VENV ?= .venv
# Empty for a copy of the package, as users install it.
EDITABLE ?= --editable

BIN := $(VENV)/bin
PACKAGE := pyproject.toml CMakeLists.txt plugin/convgemm.pth $(wildcard plugin/native/*)

.PHONY: demo test lint clean

demo: $(VENV)/installed-demo
	$(BIN)/python samples/resnet50.py $(IMAGE)

test: $(VENV)/installed-test
	$(BIN)/lit --succinct --verbose test/lit
	$(BIN)/pytest --numprocesses=auto

lint: $(VENV)/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

clean:
	rm -rf .venv build

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: $(PACKAGE) | $(BIN)/pip
	$(BIN)/pip install --quiet $(EDITABLE) '.[$*]'
	touch $@
