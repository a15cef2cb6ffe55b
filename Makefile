# The front door to CMake. Each target installs what it lacks, with apt and pip.
#
#   make         build/lanner and build/liblanner.so
#   make run     classify some digits
#   make dist    an sdist and a wheel in dist/
#   make test    every check; each of STAGES is a target too
#   make fuzz    fuzz each parser, and failed allocations, for FUZZ_SECONDS; or one: `make fuzz-npy`
#   make bench   race other engines on MODELS, with the options in RACE
#   make format  reformat the code

BUILD_PACKAGES = gcc libc6-dev cmake ninja-build libjpeg-dev libpng-dev libexif-dev \
                 libvulkan-dev glslang-tools
TEST_PACKAGES = g++ git pkg-config ccache clang clang-format clang-tidy libclang-rt-dev \
                libcmocka-dev python3-dev python3-venv gcc-aarch64-linux-gnu libc6-dev-arm64-cross \
                qemu-user mesa-vulkan-drivers vulkan-validationlayers libgl1 libglib2.0-0 locales

PYTHON ?= python3
VENV ?= build/venv
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 900
FUZZ_LIMIT = -max_total_time=$(FUZZ_SECONDS)

export CMAKE_GENERATOR ?= Ninja
CONFIGURE = cmake -S . --log-level=WARNING
COMPILE = cmake --build $(1) -j $(JOBS) -- --quiet
CTEST = ctest --output-on-failure --no-tests=error --timeout 600 -j $(JOBS) --test-dir
PIP = $(VENV)/bin/pip install --quiet --no-compile
PYTEST = $(VENV)/bin/pytest -q -p no:cacheprovider
ONLY_C_TESTS = -DLANNER_TESTS=ON -DLANNER_PYTHON=OFF -DLANNER_VULKAN=OFF
# Instrumented builds take long to optimise and gain little from it.
INSTRUMENTED = -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-O1 $(ONLY_C_TESTS)

C_FILES = $(shell find include src cli python tests bench examples -name '*.[ch]' -o -name '*.cpp')
FUZZERS = $(patsubst tests/fuzz/fuzz_%.c,fuzz-%,$(wildcard tests/fuzz/fuzz_*.c))
# The longest come first, as they run side by side.
STAGES = test-python test-sanitized test-neon test-threads test-c test-install lint-c lint-python test-fuzz

MAKEFLAGS += --no-print-directory
.PHONY: all run dist test test-faults fuzz bench format clean $(STAGES) $(FUZZERS)
.PHONY: build-packages test-packages checked-build sanitized-build installed

all: build-packages
	$(CONFIGURE) -B build
	cmake --build build -j $(JOBS)

run: all
	build/lanner classify examples/digits/digits.onnx examples/digits/samples \
	    --labels examples/digits/labels.txt --stretch --mean 0 --std 1 --softmax --top 2

# The reported faults include tests of idle and busy time, so they have the machine to themselves.
test:
	$(MAKE) -j 3 --keep-going --output-sync=target $(STAGES)
	$(MAKE) -o installed test-faults
	@echo "All checks passed."

clean:
	rm -rf build dist

# ---- Tools and builds ----

build-packages:
	@tools/need $(BUILD_PACKAGES)

test-packages:
	@tools/need $(BUILD_PACKAGES) $(TEST_PACKAGES)

$(VENV)/ready: tests/requirements.txt | test-packages
	$(PYTHON) -m venv $(VENV)
	$(PIP) -r $<
	touch $@

# The tests build the same sources several times over, for the wheel and for each way to install.
ifneq ($(filter-out all run clean,$(MAKECMDGOALS)),)
export CMAKE_C_COMPILER_LAUNCHER = ccache
export CCACHE_DIR ?= $(CURDIR)/build/ccache
# With relative paths, the same options and the same name for the compiler (a wheel would call it
# gcc), a copy of the sources hits the cache too.
export CCACHE_BASEDIR = /
export CC := $(CC)
export SKBUILD_BUILD_DIR = build
export CMAKE_ARGS = -DLANNER_WERROR=ON
endif

checked-build: test-packages
	$(CONFIGURE) -B build -DLANNER_TESTS=ON -DLANNER_WERROR=ON -DCMAKE_C_COMPILER_LAUNCHER=ccache
	$(call COMPILE,build)

sanitized-build: test-packages
	$(CONFIGURE) -B build/sanitized $(INSTRUMENTED) -DCMAKE_C_COMPILER=clang -DLANNER_VULKAN=ON \
	    -DLANNER_SANITIZE=address,undefined -DLANNER_FUZZ=ON
	$(call COMPILE,build/sanitized)

# The wheel is built from the sdist. auditwheel checks it and gives it its manylinux tag.
dist: checked-build $(VENV)/ready
	rm -rf dist build/dist
	$(VENV)/bin/python -m build --quiet --no-isolation --outdir build/dist
	PATH="$(abspath $(VENV))/bin:$$PATH" auditwheel repair --wheel-dir dist build/dist/*.whl
	mv build/dist/*.tar.gz dist

installed: dist
	$(PIP) --no-deps --force-reinstall dist/*.whl

build/arm64/cmocka/usr: | test-packages
	tools/unpack-arm64 $(@D) libcmocka0 libcmocka-dev

# ---- Stages ----

format: $(VENV)/ready
	clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format

lint-c: checked-build
	@clang-format --dry-run --Werror $(C_FILES)
	@echo $(filter %.c,$(C_FILES)) | xargs -n 8 -P $(JOBS) clang-tidy --quiet -p build \
	    --extra-arg=-fno-caret-diagnostics --extra-arg=-I$(CURDIR)/cli --extra-arg=-I$(CURDIR)/src

lint-python: $(VENV)/ready
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy

test-c: checked-build
	$(CTEST) build

test-sanitized: sanitized-build installed
	$(CTEST) build/sanitized
	LANNER_BUILD=build/sanitized $(PYTEST) tests/python/test_command*.py tests/python/test_allocation.py

# ThreadSanitizer needs the addresses that randomisation may take.
test-threads: test-packages
	$(CONFIGURE) -B build/threads $(INSTRUMENTED) -DLANNER_COMMAND=OFF -DLANNER_SANITIZE=thread
	$(call COMPILE,build/threads) test_callers
	setarch --addr-no-randomize build/threads/test_callers

test-neon: build/arm64/cmocka/usr
	$(CONFIGURE) -B build/arm64 --toolchain cmake/arm64.cmake \
	    -DCMAKE_FIND_ROOT_PATH=$(CURDIR)/build/arm64/cmocka \
	    $(ONLY_C_TESTS) -DLANNER_COMMAND=OFF -DLANNER_WERROR=ON
	$(call COMPILE,build/arm64)
	$(CTEST) build/arm64

test-python: installed
	$(PYTEST) tests/python

test-install: installed
	$(PYTEST) tests/install

test-faults: installed
	@if [ -d ../shared/faults ]; then PYTHONDONTWRITEBYTECODE=1 $(PYTEST) ../shared/faults; \
	else echo "SKIPPED the reported faults: there is no ../shared/faults"; fi

test-fuzz: FUZZ_LIMIT = -seed=1 -runs=20000 -max_total_time=8 -verbosity=0
test-fuzz fuzz: $(FUZZERS)

$(FUZZERS): fuzz-%: sanitized-build $(VENV)/ready
	mkdir -p build/fuzz/$*
	PYTHONPATH=tests/python $(VENV)/bin/python tests/fuzz/seeds_$*.py build/fuzz/$*
	build/sanitized/fuzz_$* $(FUZZ_LIMIT) -timeout=60 -artifact_prefix=build/fuzz/$*- build/fuzz/$*

# ncnn's benchmark networks, which come without weights.
NCNN_REPOSITORY ?= https://github.com/Tencent/ncnn
NETWORKS ?= $(firstword $(wildcard ../shared/data/ncnn-benchmark) build/ncnn/benchmark/models)
MODELS ?= $$(ls build/zoo/*.onnx | grep -v _int8)

build/ncnn/benchmark/models:
	git clone --depth 1 --filter=blob:none --sparse $(NCNN_REPOSITORY) build/ncnn
	git -C build/ncnn sparse-checkout set benchmark

$(VENV)/peers: bench/requirements.txt $(VENV)/ready
	$(PIP) -r $<
	$(VENV)/bin/opt_in_out --opt_out  # of OpenVINO's telemetry
	touch $@

build/zoo/ready: bench/zoo.py | $(VENV)/peers $(NETWORKS)
	$(VENV)/bin/python bench/zoo.py $(@D) $(NETWORKS)
	touch $@

bench: installed build/zoo/ready
	$(VENV)/bin/python bench/race.py $(RACE) $(MODELS)
