build: bin/{{task}}.wasm
bin/{{task}}.wasm: tasks/{{task}}.wit $(JS_INPUTS)
	mkdir -p bin
	$(JCO) componentize tasks/{{task}}.js --bundle --wit $< --out $@
