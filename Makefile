# A thin front on the CMake presets, for Debian 12 with GCC 16 and CMake 4.4. Each target installs
# what else it needs.

PACKAGES = ccache libgmock-dev libmlir-22-dev libtbb-dev libzstd-dev lld-22 \
           llvm-22-dev llvm-22-tools mlir-22-tools ninja-build python3-dev python3-venv zlib1g-dev
ifeq ($(shell uname -m),aarch64)
PACKAGES += libsleef3
endif
VENV = build/venv
WITH_RUNTIME = g++ -std=c++23 -O2 -Iinclude -Lbuild/lib -Wl,--no-as-needed -lTileRuntime \
               -Wl,-rpath,'$$ORIGIN/../lib'

.PHONY: build demo test test-sanitizers fuzz fuzz-parsers bench-scaling test-gpu-matrix test-packages test-foreign-ptx gpu-bundle gpu-report lint format docs bench bench-report bench-threads bench-training packages clean
.NOTPARALLEL:

build: packages $(VENV)/cuda
	cmake --preset default --log-level=WARNING > /dev/null
	cmake --build --preset default

demo: build
	$(VENV)/bin/python examples/demo.py

test: build
	ctest --preset default

test-sanitizers: build
	@scripts/install-packages clang-22 libclang-rt-22-dev
	for preset in sanitize-threads sanitize; do \
	    cmake --preset $$preset --log-level=WARNING > /dev/null && \
	    cmake --build --preset $$preset && ctest --preset $$preset || exit; done

# For example: make fuzz ARGS="--seconds 600 --target cuda-emulator"
fuzz: build
	$(VENV)/bin/python test/Fuzz/fuzz.py $(ARGS)

fuzz-parsers: build
	@scripts/install-packages clang-22 libclang-rt-22-dev
	cmake --preset sanitize --log-level=WARNING > /dev/null
	cmake --build --preset sanitize --target tile-run fuzz-argument fuzz-module fuzz-npy fuzz-syntax
	$(VENV)/bin/python test/Fuzz/Parsers/run.py $(ARGS)

test-gpu-matrix: build
	ctest --preset default -C Matrix -R matrix

# PyTorch, and pip from a wheel and from the last commit.
test-packages: build build/bench/venv/installed
	build/bench/venv/bin/pytest -q test/Embedding/Packages $(ARGS)

# For a machine with a GPU, a C++ compiler, NumPy and this version of Python.
BUNDLE_PYTHON = 3.12
gpu-bundle: build
	@scripts/install-packages xz-utils
	cmake --build --preset default --target tile-run-static tile-opt-static TileCompilerC-static
	rm -rf build/tile-gpu
	cmake --install build --component GPUBundle --prefix build/tile-gpu --strip
	$(VENV)/bin/pip install --quiet --no-compile --only-binary :all: --constraint requirements.txt \
	    --python-version $(BUNDLE_PYTHON) --target build/tile-gpu/python ml_dtypes nanobind pytest-xdist
	rm -rf build/tile-gpu/python/numpy*
	strip build/tile-gpu/lib/libstdc++.so.6
	ln -s ../../lib build/tile-gpu/python/tile_dialect/lib
	XZ_OPT="-6 -T0" tar -C build -cJf build/tile-gpu.tar.xz tile-gpu
	@du -h build/tile-gpu.tar.xz

gpu-report: build build/bench/venv/installed
	TRITON_CACHE_DIR=build/bench/triton TRITON_DEFAULT_FP_FUSION=1 \
	    build/bench/venv/bin/python -m bench.gpu.report $(ARGS)

# Needs nvcc on the PATH.
test-foreign-ptx: build build/foreign/venv/installed
	TRITON_CACHE_DIR=build/foreign/cache build/foreign/venv/bin/pytest -q test/Emulator/Foreign

lint: build
	@scripts/install-packages clang-format-22 clang-tidy-22
	clang-format-22 --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy
	@scripts/install-packages libfftw3-dev
	$(VENV)/bin/python scripts/tidy.py $(filter %.cpp,$(CXX_FILES))

format: packages $(VENV)/installed
	@scripts/install-packages clang-format-22
	clang-format-22 -i $(CXX_FILES)
	$(VENV)/bin/ruff format .

docs: build
	$(VENV)/bin/python scripts/reference.py build

# For example: make bench ARGS="softmax --threads 1"
bench: build build/bench/venv/installed build/bench/native.so build/bench/c_api.so
	build/bench/venv/bin/python -m bench $(ARGS)

# For example: make bench > build/bench.txt && make bench-report ARGS=build/bench.txt
bench-report: build/bench/venv/installed
	build/bench/venv/bin/python -m bench.report $(ARGS)

bench-training: build build/bench/venv/installed
	build/bench/venv/bin/python -m bench.training

bench-scaling: build
	$(VENV)/bin/python -m bench.scaling $(ARGS)

bench-threads: build build/bench/venv/installed
	build/bench/venv/bin/python -m bench.threads $(ARGS)
	$(WITH_RUNTIME) -fopenmp bench/launch.cpp -o build/bin/bench-threads
	build/bin/bench-threads

clean:
	rm -rf build

CXX_FILES = $(shell find bench examples include lib python test tools -name '*.cpp' -o -name '*.[ch]')

packages:
	@scripts/install-packages $(PACKAGES)

$(VENV)/installed: requirements.txt
build/bench/venv/installed: bench/requirements.txt
build/foreign/venv/installed: test/Emulator/Foreign/requirements.txt
$(VENV)/installed build/bench/venv/installed build/foreign/venv/installed:
	/usr/bin/python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $^
	echo "$(CURDIR)/build/python" > $$(echo $(@D)/lib/python3*/site-packages)/tile_dialect.pth
	touch $@

# NVIDIA's packages are laid out like a CUDA toolkit.
$(VENV)/cuda: | $(VENV)/installed
	ln -sfnr $(VENV)/lib/python3*/site-packages/nvidia/cu13 $@

build/bench/c_api.so: bench/c_api.cpp include/TileDialect/C/Runtime.h
	$(WITH_RUNTIME) -shared -fPIC $< -o $@

# GCC, because FFTW's threads use its OpenMP library.
build/bench/native.so: bench/native.cpp
	@scripts/install-packages libfftw3-dev python3-dev time
	g++ -std=c++23 -O3 -march=native -ffp-contract=fast -fcx-limited-range -fopenmp -shared -fPIC \
	    $< -o $@ -lfftw3_omp -lfftw3f_omp -lfftw3 -lfftw3f
