PYTHON ?= python3
TASKS_VENV ?= .tasks-venv
PYTHON_INPUTS = $(wildcard python/tasks/*.py python/*.py python/*.wit) $(TASKS_VENV)/installed
COMPONENTIZE_PY = VIRTUAL_ENV=$(TASKS_VENV) $(TASKS_VENV)/bin/componentize-py -d python/io.wit -d python/http.wit

$(TASKS_VENV)/installed: python/requirements.txt
	$(PYTHON) -m venv $(TASKS_VENV)
	$(TASKS_VENV)/bin/pip install -q -r $<
	touch $@
