# Outside a git checkout, give VERSION and MAINTAINER yourself.
ifndef VERSION
VERSION := $(shell tools/package/version)
endif
VERSION_FLAGS = -X example.com/cordon/internal/cli.version=$(VERSION)
DIST ?= dist
TEST_PACKAGES += dpkg-dev zip unzip

.PHONY: package
package: build
	GO="$(GO)" VERSION_FLAGS="$(VERSION_FLAGS)" tools/package/assemble "$(VERSION)" "$(DIST)" $(addprefix bin/,$(PROGRAMS))
