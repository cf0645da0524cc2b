add_test(NAME random-programs
         COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/fuzz.py --first 0 --count 60
                 --no-shrink --out ${PROJECT_BINARY_DIR}/fuzz)
add_test(NAME random-programs-gpu
         COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/fuzz.py --first 60 --count 60
                 --no-shrink --out ${PROJECT_BINARY_DIR}/fuzz --target cuda-emulator)
set_tests_properties(random-programs random-programs-gpu PROPERTIES
  ENVIRONMENT TILE_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ENVIRONMENT_MODIFICATION ${with_package})

foreach(parser Argument Module Npy Syntax)
  string(TOLOWER fuzz-${parser} target)
  add_executable(${target} EXCLUDE_FROM_ALL Parsers/${parser}.cpp)
  target_link_libraries(${target} PRIVATE TileCompiler TileRunSupport)
  target_link_options(${target} PRIVATE -fsanitize=fuzzer)
endforeach()
if(TILE_SANITIZE MATCHES address)
  foreach(target TileIR TileRunSupport TileRuntime)
    target_compile_options(${target} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
  endforeach()
endif()
