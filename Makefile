PYTHON ?= python3
BIN := .venv/bin
VERSIONS ?= build/versions
PARITY ?= build/parity
QUICK := not heavy and not real_model and not parity
UV := $(VERSIONS)/uv/bin/uv

.PHONY: run serve shop desk travel travel-web test test-heavy test-long test-model test-parity test-versions test-lowest test-highest lint constraints

run: .venv/.run
	@$(BIN)/treadle chat $(ARGS)

serve: .venv/.run
	@$(BIN)/treadle serve $(ARGS)

shop: .venv/.run
	@$(BIN)/python -m examples.shop sample $(if $(CUSTOMER),--user '$(CUSTOMER)') </dev/null
	@$(BIN)/treadle chat examples.shop:agent $(if $(CUSTOMER),--user '$(CUSTOMER)') $(ARGS)

desk: export SHOP_REFUND_LIMIT ?= 40
desk: .venv/.run
	@$(BIN)/python -m examples.shop sample --web </dev/null
	@$(BIN)/treadle serve examples.shop:agent \
		--desk-permission refunds:approve --desk-permission threads:staff --desk-permission effects:settle $(ARGS)

travel: .venv/.run
	@$(BIN)/python -m examples.travel

travel-web: .venv/.run
	@$(BIN)/python -m examples.travel --web $(ARGS)

# Bytecode is cached even where the environment forbids it, or every process would compile Treadle again.
test: .venv/.dev
	@$(BIN)/python -m tests.web.chromium </dev/null
	@$(BIN)/python -m tests.store.pgbouncer </dev/null
	@$(BIN)/python -m tests.meaning.postgres </dev/null
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n auto --dist worksteal -m '$(QUICK)' $(ARGS)

test-heavy: .venv/.dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n auto --dist worksteal -m heavy $(ARGS)

test-long: .venv/.dev
	FULL_LENGTH=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n auto --dist worksteal -m long $(ARGS)

test-model: .venv/.dev
	$(BIN)/pytest -q -m real_model

test-parity: .venv/.dev $(PARITY)/.installed
	LANGGRAPH_PROGRAM=$(abspath $(PARITY))/bin/langgraph PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -m parity tests/parity $(ARGS)

# The reference server has an environment of its own, with the LangGraph and LangChain that Treadle is tested on.
$(PARITY)/.installed: constraints.txt | $(UV)
	$(UV) venv -q --clear --python $(PYTHON) $(PARITY)
	grep -E '^(langgraph|langchain|deepagents)' constraints.txt > $(PARITY)/constraints.txt
	$(UV) pip install -q --system-certs --compile-bytecode --python $(PARITY) -c $(PARITY)/constraints.txt \
		'langgraph-cli[inmem]==0.4.40' langgraph-api==0.16.7 langchain deepagents
	@touch $@

# The contracts and a quick part of the suite, with each dependency at an end of its range. TESTS=... picks others.
TESTS ?= tests/test_contracts.py tests/test_agent.py tests/models tests/store/test_schema.py tests/store/test_saver.py \
	tests/store/test_clocks.py tests/store/formats/test_formats.py tests/graph/test_middleware.py \
	tests/plain/test_shapes.py tests/calls/test_tool_styles.py tests/calls/test_subgraphs.py \
	tests/server/test_api.py tests/cli/test_ask.py tests/cli/test_display.py tests/knowledge/test_search.py

test-versions: test-lowest test-highest

# The extra `mcp` is left out of the lowest, since its own needs would raise other libraries above their bounds.
test-lowest: RESOLVE := --resolution lowest-direct
test-highest: RESOLVE := --resolution highest --extra mcp
test-lowest test-highest: test-%: $(UV)
	$(UV) venv -q --clear --python $(PYTHON) $(VERSIONS)/$*
	$(UV) pip install -q --system-certs --python $(VERSIONS)/$* $(RESOLVE) \
		-r pyproject.toml --extra test -e .
	VERSIONS_UNDER_TEST=$* PYTHONDONTWRITEBYTECODE= $(VERSIONS)/$*/bin/pytest -q -W ignore::DeprecationWarning \
		$(TESTS) $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A version stays as it is while pyproject.toml allows it. ARGS=--upgrade raises them all, and ARGS="-P NAME" one.
constraints: $(UV)
	$(UV) pip compile -q --system-certs pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make constraints' -o constraints.txt $(ARGS)

$(UV):
	@$(PYTHON) -m venv $(VERSIONS)/uv
	@$(VERSIONS)/uv/bin/pip install -q 'uv>=0.13' </dev/null

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Treadle needs Python 3.11 or later. Name one with: make PYTHON=python3.12")'
	@$(PYTHON) -m venv .venv

# Set-up reads nothing, so that input piped to `make run` reaches the chat.
.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Treadle into .venv" >&2
	@$(BIN)/pip install -q -c constraints.txt -e . </dev/null >&2
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Treadle and its development tools into .venv" >&2
	@$(BIN)/pip install -q -c constraints.txt -e '.[dev]' </dev/null >&2
	@touch $@ .venv/.run
