CORDON ?= cordon
BUNDLE := {{name}}.cordon

.PHONY: build

build:
	$(CORDON) build -o $(BUNDLE)
