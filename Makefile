PREFIX ?= /usr/local
GO ?= go
TESTFLAGS ?=
MUTATEFLAGS ?=
FUZZTIME ?= 2m

LINT_VERSION := v2.15.0
LINT := .tools/golangci-lint-$(LINT_VERSION)
TEST_PACKAGES := qemu-system-x86 bubblewrap e2fsprogs mmdebstrap debian-archive-keyring git poppler-utils qemu-utils gdisk dosfstools mtools openssh-client
FULL_PACKAGES := chromium fonts-dejavu-core ovmf python3 python3-venv curl
MUTATED := contract view flow policy seal trust signer policyfile egress release release/quarantine engine plan run
LONG_BENCHMARKS := ServeVendors|TimingChannel|LanesChannel|Growth|RunsInARow|RunTwoGiB|RunManyFiles|EgressAgainst|EgressMemory|OpenPDF
PROGRAMS := cordon cordon-wasm cordon-guest cordon-gate

.PHONY: build install demo jco openapi packages test test-full test-hosts test-corpus mutate fuzz lint linter cross bench bench-long clean

build:
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags='$(VERSION_FLAGS)' -o bin/ ./cmd/cordon
	CGO_ENABLED=1 $(GO) build -trimpath -o bin/ ./cmd/cordon-wasm
	CGO_ENABLED=0 GOOS=linux GOARCH=amd64 $(GO) build -trimpath -ldflags=-s -o bin/ ./cmd/cordon-guest ./cmd/cordon-gate

install: build
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 $(addprefix bin/,$(PROGRAMS)) "$(DESTDIR)$(PREFIX)/bin"

demo: build
	cd examples/shipping && for task in locate price; do GOOS=wasip1 GOARCH=wasm $(GO) build -trimpath -o $$task.wasm ./$$task || exit; done
	@$(GO) run ./examples/demo bin/cordon examples/shipping

include tools/jco/jco.mk tools/openapi/openapi.mk tools/package.mk python/python.mk

# Tests build and run the real programs, whose changes go test's cache cannot see: hence -count=1.
test: jco packages
	$(GO) test -count=1 -timeout 30m $(TESTFLAGS) ./...

packages:
	@tools/install-packages $(TEST_PACKAGES)

# The slow suites have the build tag full, and names that start with TestFull.
test-full: demo cross jco openapi packages test-python
	@tools/install-packages $(FULL_PACKAGES)
	$(GO) test -count=1 -p 2 -tags full -timeout 60m -run '^TestFull' ./...

# Other distributions and KVM, which take too long for every change.
test-hosts: packages
	$(GO) test -count=1 -v -tags full -timeout 120m -run '^TestHost' ./internal/hosts

# Checks against other projects' data, which is not in this repository: see docs/guides/developing.md.
test-corpus:
	$(if $(CORPUS),,$(error name the data's folder, as in make test-corpus CORPUS=FOLDER))
	CORDON_CORPUS="$$(cd "$(CORPUS)" && pwd)" $(GO) test -count=1 -v -tags corpus -run '^TestCorpus' \
		./internal/wit ./internal/sandbox/wasm/wasi ./internal/guest/screen ./internal/redact

mutate: packages
	$(GO) run ./tools/mutate $(MUTATEFLAGS) $(addprefix internal/,$(MUTATED))

fuzz: packages
	@for package in $$($(GO) list ./...); do targets=$$($(GO) test -list '^Fuzz' $$package) || exit; \
		for target in $$(echo "$$targets" | grep '^Fuzz'); do \
			echo $$package $$target; $(GO) test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s $$package || exit; done; done

lint: $(LINT) lint-python
	for module in . bench; do (cd $$module && $(GO) vet -tags full,corpus ./... && "$(CURDIR)/$(LINT)" run --build-tags full,corpus ./...) || exit; done

linter: $(LINT)

$(LINT):
	GOBIN="$(CURDIR)/.tools" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv .tools/golangci-lint $@

cross:
	for target in linux/arm64 darwin/arm64 windows/amd64; do \
		CGO_ENABLED=0 GOOS=$${target%/*} GOARCH=$${target#*/} $(GO) build -trimpath -o /dev/null ./cmd/cordon || exit; done

bench: jco packages
	@tools/install-packages runsc
	$(GO) test -p 1 -run '^$$' -bench . -timeout 20m ./...
	cd bench && $(GO) test -run '^$$' -bench . -skip '$(LONG_BENCHMARKS)' -benchtime 1x -timeout 20m

bench-long: packages
	cd bench && $(GO) test -run '^$$' -bench '$(LONG_BENCHMARKS)' -benchtime 1x -timeout 240m

clean:
	rm -rf bin dist
