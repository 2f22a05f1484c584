PYTHON ?= python3
PYTESTFLAGS ?=
PYTHON_LINTERS := ruff==0.17.8 mypy==2.5.0 httpx==0.29.0
PYTHON_TOOLS := .tools/python-$(shell echo $(PYTHON_LINTERS) | cksum | cut -d' ' -f1)
WITH_WHEEL = PYTHON="$(PYTHON)" python/with-wheel .tools/wheel/*.whl

.PHONY: lint-python test-wheel test-python bench-ray

lint-python: $(PYTHON_TOOLS)/installed
	$(PYTHON_TOOLS)/bin/ruff check --no-cache --config python/ruff.toml .
	$(PYTHON_TOOLS)/bin/ruff format --no-cache --config python/ruff.toml --check python
	$(PYTHON_TOOLS)/bin/mypy --config-file python/mypy.ini --cache-dir $(PYTHON_TOOLS)/cache python/cordon

$(PYTHON_TOOLS)/installed:
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || tools/install-packages python3 python3-venv
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install -q --disable-pip-version-check $(PYTHON_LINTERS)
	touch $@

test-wheel: build
	@tools/install-packages bubblewrap openssh-client python3 python3-venv
	rm -rf .tools/wheel && mkdir -p .tools/wheel
	CGO_ENABLED=0 $(GO) run -trimpath ./tools/package wheel "$(VERSION)" .tools/wheel $(addprefix bin/,$(PROGRAMS))

test-python: test-wheel
	$(WITH_WHEEL) -m pytest -q -p no:cacheprovider $(PYTESTFLAGS) "$(CURDIR)/python/tests"

bench-ray: test-wheel
	$(WITH_WHEEL) "$(CURDIR)/python/tests/bench_ray.py"
