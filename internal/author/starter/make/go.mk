.PHONY: FORCE
build: bin/{{task}}.wasm
bin/{{task}}.wasm: FORCE
	GOOS=wasip1 GOARCH=wasm go build -trimpath -buildvcs=false -ldflags=-s -o $@ ./tasks/{{task}}
