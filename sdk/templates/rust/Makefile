# SPDX-License-Identifier: Apache-2.0
library = build/libbackend_@NAME@.so
berths_own = $(abspath $(shell pkg-config --variable=backenddir berth-backend))
# /usr belongs to the package manager, and a berth that is installed there looks in /usr/local too.
BERTH_BACKEND_DIR ?= $(if $(DESTDIR),$(berths_own),$(patsubst /usr/lib%,/usr/local/lib%,$(berths_own)))

$(library): Cargo.toml manifest.json $(shell find src -name "*.rs")
	cargo build --release --target-dir target
	install -D -m 644 target/release/libbackend.so $@

install: $(library)
	$(if $(BERTH_BACKEND_DIR),,$(error pkg-config cannot find berth-backend; set PKG_CONFIG_PATH or BERTH_BACKEND_DIR))
	install -D -m 644 -t '$(DESTDIR)$(BERTH_BACKEND_DIR)' $(library)

clean:
	rm -rf build target

# The oldest ABI that a host may have, for the package's dependency.
abi:
	sed -n 's/^pub const OLDEST_HOST_MINOR: u32 = \(.*\);/1.\1/p' src/berth/abi.rs

.PHONY: install clean abi
