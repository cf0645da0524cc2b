find_package(GTest REQUIRED)
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
find_program(TILE_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

set(with_package PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${TILE_LIT} -sv --no-progress-bar ${CMAKE_CURRENT_BINARY_DIR})

add_executable(tile-unit-tests
  Unit/FFTPlanTest.cpp Unit/LayoutTest.cpp Unit/NpyTest.cpp Unit/RuntimeTest.cpp)
target_include_directories(tile-unit-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(tile-unit-tests PRIVATE TileGPU TileRunSupport GTest::gmock_main)
add_test(NAME unit COMMAND tile-unit-tests --gtest_brief=1)

# Apart from the others, since it also runs on machines with no MLIR.
add_executable(tile-cuda-tests Unit/CudaTest.cpp)
target_link_libraries(tile-cuda-tests PRIVATE TileRuntime GTest::gmock_main)
add_dependencies(tile-cuda-tests TileEmulator)
add_test(NAME cuda-runtime COMMAND tile-cuda-tests --gtest_brief=1)

add_executable(tile-thread-tests Unit/ThreadTest.cpp)
target_link_libraries(tile-thread-tests PRIVATE TileRuntime GTest::gmock_main)
add_test(NAME threads COMMAND tile-thread-tests --gtest_brief=1)

add_executable(tile-c-tests Unit/CAPITest.cpp)
target_link_libraries(tile-c-tests PRIVATE TileCompilerC GTest::gmock_main)
add_dependencies(tile-c-tests TileEmulator)
add_test(NAME c-api COMMAND tile-c-tests --gtest_brief=1)

if(TILE_BUILD_PYTHON)
  add_test(NAME embedding
           COMMAND Python3::Interpreter -B -m pytest -q -n auto ${CMAKE_CURRENT_SOURCE_DIR}/Embedding
                   --ignore=${CMAKE_CURRENT_SOURCE_DIR}/Embedding/Packages)
  set_tests_properties(embedding PROPERTIES
    ENVIRONMENT TILE_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
    ENVIRONMENT_MODIFICATION "${with_package};PATH=path_list_append:${LLVM_TOOLS_BINARY_DIR}")

  add_test(NAME random-programs
           COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/Fuzz/fuzz.py --first 0 --count 60
                   --no-shrink --out ${PROJECT_BINARY_DIR}/fuzz)
  add_test(NAME random-programs-gpu
           COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/Fuzz/fuzz.py --first 60 --count 60
                   --no-shrink --out ${PROJECT_BINARY_DIR}/fuzz --target cuda-emulator)
  set_tests_properties(random-programs random-programs-gpu PROPERTIES
    ENVIRONMENT TILE_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ENVIRONMENT_MODIFICATION ${with_package})
endif()
add_subdirectory(Fuzz/Parsers)

add_test(NAME reference
         COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/scripts/reference.py
                 ${PROJECT_BINARY_DIR} --check)

add_test(NAME emulator
         COMMAND Python3::Interpreter -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/Emulator
                 --ignore=${CMAKE_CURRENT_SOURCE_DIR}/Emulator/Foreign)
set_tests_properties(emulator PROPERTIES ENVIRONMENT TILE_EMULATOR=$<TARGET_FILE:TileEmulator>)

function(add_execution_test name)
  add_test(NAME ${name}
           COMMAND Python3::Interpreter -B -m pytest -q -n auto
                   ${CMAKE_CURRENT_SOURCE_DIR}/Execution ${ARGN})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT TILE_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ENVIRONMENT_MODIFICATION ${with_package}
    SKIP_RETURN_CODE 77 TIMEOUT 1800)
endfunction()

add_execution_test(execution)
# Narrower vectors take other paths through the generator, so a sample runs with each.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_execution_test(execution-avx2 --arch x86-64-v3 --every 3)
  add_execution_test(execution-sse --arch x86-64 --every 7)
endif()

# The same tests as a GPU's code. `ctest -C Matrix -R matrix` runs all of them.
set(emulated --target cuda-emulator --ptxas ${TILE_CUDA_HOME}/bin/ptxas)
add_execution_test(execution-gpu ${emulated} -m gpu_only)
add_execution_test(execution-sm80 ${emulated} --arch sm_80 --every 7)
add_execution_test(execution-sm90 ${emulated} --arch sm_90 --every 7 --first 3 --emulator-seed 1)
add_execution_test(execution-sm90a ${emulated} --arch sm_90a --every 7 --first 5 --emulator-seed 4)
add_execution_test(matrix-sm80 ${emulated} --arch sm_80 --emulator-seed 3 CONFIGURATIONS Matrix)
add_execution_test(matrix-sm90 ${emulated} --arch sm_90 --emulator-seed 2 CONFIGURATIONS Matrix)
# An odd seed makes copies read their source late.
foreach(seed 4 5)
  add_execution_test(matrix-sm90a-seed${seed} ${emulated} --arch sm_90a --emulator-seed ${seed}
                     CONFIGURATIONS Matrix)
endforeach()
foreach(threads 32 64 128 256)
  set(block ${emulated} --threads ${threads} --emulator-seed ${threads})
  math(EXPR first "${threads} % 5")
  add_execution_test(execution-threads${threads} ${block} --every 53 --first ${first})
  add_execution_test(matrix-threads${threads} ${block} --every 5 --first ${first}
                     CONFIGURATIONS Matrix)
endforeach()

if(TILE_SANITIZE MATCHES address)
  # Python loads instrumented libraries, and never frees much of its own memory.
  get_property(in_python DIRECTORY PROPERTY TESTS)
  list(FILTER in_python INCLUDE REGEX "^(embedding|emulator|execution|matrix|random)")
  set_property(TEST ${in_python} APPEND PROPERTY ENVIRONMENT_MODIFICATION
    "LD_PRELOAD=set:${TILE_ASAN_RUNTIME}:libstdc++.so.6" ASAN_OPTIONS=string_append::detect_leaks=0)
endif()
