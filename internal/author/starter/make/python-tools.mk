PYTHON ?= python3
VENV ?= .tasks-venv
PYTHON_INPUTS = $(wildcard python/tasks/*.py python/*.py python/*.wit) $(VENV)/installed
COMPONENTIZE_PY = VIRTUAL_ENV=$(VENV) $(VENV)/bin/componentize-py -d python/io.wit -d python/http.wit

$(VENV)/installed: python/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q -r $<
	touch $@
