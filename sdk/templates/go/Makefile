# SPDX-License-Identifier: Apache-2.0
library = build/libbackend_@NAME@.so
berths_own = $(abspath $(shell pkg-config --variable=backenddir berth-backend))
# /usr belongs to the package manager, and a berth that is installed there looks in /usr/local too.
BERTH_BACKEND_DIR ?= $(if $(DESTDIR),$(berths_own),$(patsubst /usr/lib%,/usr/local/lib%,$(berths_own)))

$(library): go.mod manifest.json $(shell find . -name "*.go" -o -path "./berth/*")
	go build -buildmode=c-shared -buildvcs=false -trimpath -o $@

install: $(library)
	$(if $(BERTH_BACKEND_DIR),,$(error pkg-config cannot find berth-backend; set PKG_CONFIG_PATH or BERTH_BACKEND_DIR))
	install -D -m 644 -t '$(DESTDIR)$(BERTH_BACKEND_DIR)' $(library)

clean:
	rm -rf build

# The oldest ABI that a host may have, for the package's dependency.
abi:
	sed -n 's/^#cgo .*OLDEST_HOST_MINOR=\([0-9]*\).*/1.\1/p' berth/berth.go

.PHONY: install clean abi
