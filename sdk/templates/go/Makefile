# SPDX-License-Identifier: Apache-2.0
library = build/libbackend_@NAME@.so
BERTH_BACKEND_DIR ?= $(abspath $(shell pkg-config --variable=backenddir berth-backend))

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
