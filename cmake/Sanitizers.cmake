# Instruments everything that is built here. LLVM, MLIR, oneTBB and generated code are not.

# The shared runtime is the one that Python can load too.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
                OUTPUT_VARIABLE TILE_ASAN_RUNTIME OUTPUT_STRIP_TRAILING_WHITESPACE)
get_filename_component(runtimes ${TILE_ASAN_RUNTIME} DIRECTORY)
if(TILE_SANITIZE MATCHES address)
  add_link_options(-shared-libsan LINKER:-rpath,${runtimes})
endif()
add_link_options(-fsanitize=${TILE_SANITIZE})
# The check of function types reads a word before each callee, which generated code lacks.
add_compile_options(-fsanitize=${TILE_SANITIZE} -fno-sanitize=function,vptr -fno-sanitize-recover=all
                    -fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/unsanitized.txt
                    -fno-omit-frame-pointer)
