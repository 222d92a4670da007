# The targets that try, test, lint and measure the programs. The Makefile includes this file.
#
# Each installs what it lacks and then calls make again, because the libraries' flags are read
# when a Makefile is parsed.

# conda-forge environments, which every BUILD shares.
TOOLS ?= $(CURDIR)/build/tools
DEMO_SIZE ?= 512M
# The S3 server of the end-to-end tests: minio, garage or seaweedfs.
STORE ?= minio

RUN_NEEDS := $(BUILD_NEEDS) fusermount3:fuse3 python3:python3
NETWORK_NEEDS := ip:iproute2 munged:munge
SLURM_NEEDS := slurmctld:slurmctld slurmd:slurmd sbatch:slurm-client lua5.1:lua5.1 \
	/usr/include/slurm/spank.h:libslurm-dev
PACKAGE_NEEDS := $(DEB_NEEDS) git:git man:man-db pgrep:procps systemd-analyze:systemd
BROWSER_NEEDS := chromium:chromium
TEST_NEEDS := $(RUN_NEEDS) $(BROWSER_NEEDS) $(PACKAGE_NEEDS) $(NETWORK_NEEDS) $(SLURM_NEEDS) rsync:rsync cmocka.pc:libcmocka-dev openssl:openssl
LINT_NEEDS := $(TEST_NEEDS) $(LIBS3_NEEDS) \
	clang-format:clang-format clang-tidy:clang-tidy shellcheck:shellcheck
BENCH_NEEDS := $(RUN_NEEDS) $(NETWORK_NEEDS) $(SLURM_NEEDS) s3fs:s3fs
DEBIAN_PYTEST := /usr/lib/python3/dist-packages/pytest:python3-pytest \
	/usr/lib/python3/dist-packages/xdist:python3-pytest-xdist

# ruff and mypy are held to one series, since each new one finds new faults. `nomkl` saves 1 GB.
CONDA_minio := minio-server
CONDA_garage := 'garage>=2'
CONDA_seaweedfs := 'seaweedfs>=4.18'
CONDA_python := python=3.12 pytest pytest-xdist ruff=0.16 mypy=1.20 webdataset \
	'pytorch=*=cpu_generic*' nomkl
# Apart from PyTorch, so that neither holds back the other's libraries. It brings Keras, h5py and
# TensorBoard.
CONDA_tensorflow := python=3.12 'tensorflow=*=cpu*' safetensors nomkl
CONDA_rivals := rclone s5cmd
CONDA_clients := python=3.12 boto3 'awscli>=2' rclone s5cmd
CONDA_litestream := litestream=0.5
CONDA_fuse := 'libfuse3>=3.17'

AGAIN = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc))
WITH_TOOLS := PATH="$(TOOLS)/python/bin:$$PATH:$(TOOLS)/minio/bin:$(TOOLS)/$(STORE)/bin:$(TOOLS)/rivals/bin" \
	SHARDSTAGE_TEST_STORE=$(STORE) SHARDSTAGE_TEST_LIBS3=$(WITH_LIBS3) \
	PYTHONPATH="$(CURDIR)/tests" SHARDSTAGE_TEST_BIN="$(abspath $(BUILD))/bin" \
	SHARDSTAGE_TEST_TOOLS="$(TOOLS)" AWS_EC2_METADATA_DISABLED=true
HAS_PYTEST := $(WITH_TOOLS) python3 -c 'import pytest' 2>/dev/null

.PHONY: demo test test-set-up test-newer-fuse newer-fuse-programs bench lint lint-c lint-scripts \
	format tool-clients tool-litestream tool-minio tool-python tool-tensorflow tool-rivals tool-fuse tool-garage tool-seaweedfs \
	test-stores test-libs3

tool-python tool-tensorflow tool-rivals tool-fuse tool-garage tool-seaweedfs tool-litestream tool-clients: tool-%:
	@$(SET_UP) conda "$(TOOLS)/$*" $(CONDA_$*)

# conda-forge's Prometheus lacks it, and in Debian 12 it is in the server's package.
.PHONY: tool-promtool
tool-promtool:
	@$(SET_UP) unpack "$(TOOLS)/promtool" promtool promtool prometheus

tool-minio:
	@command -v minio >/dev/null || $(SET_UP) conda "$(TOOLS)/minio" $(CONDA_minio)

demo: ## stage and read sample shards, installing what that needs
	@$(SET_UP) apt $(RUN_NEEDS)
	@echo "Building into $(BUILD)/bin"
	@$(MAKE) $(AGAIN) -s tool-minio all
	@$(WITH_TOOLS) python3 -m support.demo --size $(DEMO_SIZE)

.PHONY: screenshot
screenshot: ## make docs/images/dashboard.png again, from five minutes of a busy trial cluster
	@$(SET_UP) apt $(RUN_NEEDS) $(BROWSER_NEEDS) /usr/share/fonts/opentype/inter:fonts-inter pngquant:pngquant
	@$(MAKE) $(AGAIN) -s tool-minio all
	@$(WITH_TOOLS) python3 -m support.screenshot $(BUILD)/dashboard.png
	pngquant --force --strip --nofs --output docs/images/dashboard.png $(BUILD)/dashboard.png

test-set-up:
	@$(SET_UP) apt $(TEST_NEEDS)
	@echo "Building into $(BUILD)"
	@$(MAKE) $(AGAIN) -s tool-python test-programs tool-promtool tool-minio tool-tensorflow tool-litestream tool-clients \
		tool-$(STORE)
	@$(HAS_PYTEST) || $(SET_UP) apt $(DEBIAN_PYTEST)

test: test-set-up ## run all tests, installing what they need; PYTEST="-k NAME" picks some
	@$(WITH_TOOLS) $$($(HAS_PYTEST) && echo python3 || echo /usr/bin/python3) \
		-m support.runner $(UNIT_TESTS) --pytest="$$PYTEST"

test-stores: ## run the end-to-end tests on Garage and on SeaweedFS
	+@$(MAKE) --no-print-directory test STORE=garage UNIT_TESTS=
	+@$(MAKE) --no-print-directory test STORE=seaweedfs UNIT_TESTS=

test-libs3: ## build with WITH_LIBS3=1, and test that backend on MinIO
	+@$(MAKE) --no-print-directory test WITH_LIBS3=1 UNIT_TESTS= \
		PYTEST=integration/test_stores_libs3.py

.PHONY: fixture
fixture: test-set-up ## keep what this build writes to disk in tests/fixtures, after a format has changed
	@$(WITH_TOOLS) python3 -m support.fixtures

# The end-to-end tests in which the most threads meet.
THREADED := staging mount mount_faults mount_takeover data_port verdicts disk_faults upload_stores \
	stores_keys outputs_calls outputs_mount_faults catalog admission restore new_head \
	outputs_room outputs_spool directory gateway_service gateway_clients dashboard metrics
# The one left out would count the sanitizer's own memory.
THREADED_FILES := $(THREADED:%=integration/test_%.py) \
	--deselect integration/test_data_port.py::test_memory_does_not_grow_with_what_readers_fetch

.PHONY: test-threads
test-threads: ## run the unit programs and the busiest end-to-end tests under ThreadSanitizer
	+@$(MAKE) --no-print-directory test BUILD=$(BUILD)/tsan SANITIZE=thread \
		PYTEST="$(THREADED_FILES) $$PYTEST"

OLD_KERNEL_NEEDS := qemu-system-x86_64:qemu-system-x86 cpio:cpio modprobe:kmod mkfs.ext4:e2fsprogs
OLD_KERNEL_FILES := $(patsubst %,tests/integration/test_%.py,mount mount_takeover outputs_calls)

.PHONY: test-old-kernel
test-old-kernel: test-set-up ## run the mount's tests in an emulated machine on Debian's own kernel
	@$(SET_UP) apt $(OLD_KERNEL_NEEDS)
	@$(WITH_TOOLS) bash tests/support/old-kernel.sh "$(TOOLS)/old-kernel" \
		python3 -m pytest -v --tb=short $(OLD_KERNEL_FILES) $(PYTEST)

.PHONY: test-public-shards
test-public-shards: test-set-up ## check the shards in SHARDS=DIR against its EXPECTED.tsv
	@$(WITH_TOOLS) SHARDSTAGE_TEST_SHARDS="$(or $(SHARDS),$(error give SHARDS=DIR))" \
		python3 -m pytest -q tests/integration/public_shards.py

# libfuse has its own passthrough calls from 3.17 on, which the view uses in place of its adapter.
# Only the view is compiled again. `up` starts the daemons that lie beside it, hence the copies.
NEWER := $(BUILD)/newer-fuse
NEWER_TESTS := test_mount or test_main_job or test_outputs_calls

newer-fuse-programs: tool-fuse test-set-up
	@$(PKG_CONFIG) --print-errors --atleast-version=3.17 "$(TOOLS)/fuse/lib/pkgconfig/fuse3.pc"
	+@PKG_CONFIG_PATH="$(TOOLS)/fuse/lib/pkgconfig" $(MAKE) $(AGAIN) -s BUILD=$(NEWER) \
		SHARED="$(SHARED)" LDFLAGS="-Wl,-rpath,$(TOOLS)/fuse/lib" $(NEWER)/bin/shardstage-fuse
	@cp -f $(filter-out %-fuse,$(PROGRAMS)) $(NEWER)/bin
	@ln -sfn ../tests $(NEWER)/tests

test-newer-fuse: newer-fuse-programs ## run the mount's tests against libfuse 3.17 or later
	@$(WITH_TOOLS) SHARDSTAGE_TEST_BIN="$(abspath $(NEWER))/bin" \
		python3 -m support.runner --pytest="-k '$(NEWER_TESTS)'"

bench: ## measure speed and memory; BENCH=--help lists the sections and options
	@$(SET_UP) apt $(BENCH_NEEDS)
	@$(MAKE) $(AGAIN) -s tool-rivals tool-python all $(TEST_TOOLS) tool-minio
	@$(WITH_TOOLS) python3 -m bench --json $(BUILD)/bench.json $(BENCH)

.PHONY: chart
chart: ## draw docs/images/performance.svg from the results of the last `make bench`
	@$(WITH_TOOLS) python3 -m bench.chart $(BUILD)/bench.json docs/images/performance.svg

.PHONY: soak
soak: ## check every byte on four nodes through 1,000 faults; SOAK=--help lists the options
	@$(SET_UP) apt $(RUN_NEEDS) $(NETWORK_NEEDS)
	@$(MAKE) $(AGAIN) -s tool-python all tool-minio
	@$(WITH_TOOLS) python3 -m soak --logs $(BUILD)/soak $(SOAK)

C_FILES := $(sort $(shell find $(PARTS) scheduler-hooks include tests -name '*.[ch]' 2>/dev/null))
TIDY_STAMPS := $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))
SHELL_FILES = $(shell grep -rIlE '^.!/.*\b(ba)?sh$$' .ci tests examples scheduler-hooks packaging) \
	packaging/completion.bash
PYTHON_FOLDERS := tests examples packaging

lint: ## run clang-format, clang-tidy, shellcheck, ruff and mypy
	@$(SET_UP) apt $(LINT_NEEDS)
	@$(MAKE) $(AGAIN) -s -k -Otarget lint-scripts lint-c
	@echo "The linters found nothing"

lint-c: $(TIDY_STAMPS)
	clang-format --dry-run -Werror $(C_FILES)

# The analyser's budget for one function. At its default of 225000 it takes over twice as long.
ANALYSER_STEPS ?= 15000

# The stamp depends on the object, which depends on every header that the file includes.
$(BUILD)/tidy/%.ok: $(BUILD)/obj/%.o .clang-tidy
	@mkdir -p $(@D)
	clang-tidy --quiet $*.c -- $(STG_CPPFLAGS) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(ANALYSER_STEPS) \
		-iquote $(firstword $(subst /, ,$(patsubst tests/fuzz/%,%,$(patsubst tests/unit/%,%,$*))))
	@touch $@

lint-scripts: $(if $(shell command -v ruff >/dev/null && command -v mypy),,tool-python)
	shellcheck $(SHELL_FILES)
	$(WITH_TOOLS) ruff check --quiet --no-cache $(PYTHON_FOLDERS)
	$(WITH_TOOLS) ruff format --quiet --no-cache --diff $(PYTHON_FOLDERS)
	$(WITH_TOOLS) mypy --no-error-summary examples packaging

format: ## lay out the C and Python sources
	clang-format -i $(C_FILES)
	$(WITH_TOOLS) ruff format --no-cache $(PYTHON_FOLDERS)

include tests/fuzz/targets.mk
