# Each target installs what it needs into $(VENV) first.
PYTHON ?= python3
VENV ?= .venv
# Empty for a copy of the package, as users install it.
EDITABLE ?= --editable

BIN := $(VENV)/bin
PACKAGE := pyproject.toml CMakeLists.txt plugin/convgemm.pth $(wildcard plugin/native/*)
LAVAPIPE ?= build/lavapipe
LAVAPIPE_DRIVER := $(abspath $(LAVAPIPE))/share/vulkan/icd.d/lvp_icd.$(shell uname -m).json

.PHONY: demo test test-cooperative test-install lint clean

demo: $(VENV)/installed-demo
	$(BIN)/python samples/resnet50.py $(IMAGE)

test: $(VENV)/installed-test
	$(BIN)/lit --succinct --verbose test/lit
	$(BIN)/pytest --numprocesses=auto

# Needs micromamba. Debian's software Vulkan has no cooperative matrices, but conda-forge's has.
test-cooperative: $(VENV)/installed-test $(LAVAPIPE_DRIVER)
	CONVGEMM_TEST_TARGET=llvmpipe-cooperative VK_DRIVER_FILES=$(LAVAPIPE_DRIVER) \
	  $(BIN)/pytest test/e2e/test_cooperative.py

# Needs micromamba too, for each version of Python.
test-install: $(VENV)/installed-test
	$(BIN)/pytest test/install/test_install.py

lint: $(VENV)/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

clean:
	rm -rf .venv build

$(LAVAPIPE_DRIVER):
	micromamba create --quiet --yes --prefix $(abspath $(LAVAPIPE)) --channel conda-forge \
	  'mesa-lavapipe>=26.2'

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: $(PACKAGE) | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile $(EDITABLE) '.[$*]'
	touch $@
