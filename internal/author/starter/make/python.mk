build: bin/{{task}}.wasm
bin/{{task}}.wasm: python/tasks/{{task}}.wit $(PYTHON_INPUTS)
	mkdir -p bin
	$(COMPONENTIZE_PY) -d $< -w cordon:task/task componentize -p python/tasks -p python {{snake}}_task -o $@
