find_package(GTest REQUIRED)
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
find_program(TILE_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${TILE_LIT} -sv --no-progress-bar ${CMAKE_CURRENT_BINARY_DIR})

add_executable(tile-unit-tests Unit/FFTPlanTest.cpp Unit/RuntimeTest.cpp Unit/NpyTest.cpp)
target_link_libraries(tile-unit-tests PRIVATE TileCodegen TileRunSupport GTest::gmock_main)
add_test(NAME unit COMMAND tile-unit-tests --gtest_brief=1)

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
    ENVIRONMENT TILE_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} SKIP_RETURN_CODE 77 TIMEOUT 1800)
endfunction()

add_execution_test(execution)
# Narrower vectors take other paths through the generator, so a sample runs with each.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_execution_test(execution-avx2 --arch x86-64-v3 --every 3)
  add_execution_test(execution-sse --arch x86-64 --every 7)
endif()
