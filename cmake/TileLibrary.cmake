# How the compiler's targets are declared: MLIR usage, TableGen and the precompiled header.

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# TableGen takes its search path from the directory, not from targets.
include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})

add_library(TileMLIR INTERFACE)
if(TARGET MLIR AND TARGET LLVM)
  target_link_libraries(TileMLIR INTERFACE MLIR LLVM)
else()
  get_property(mlir_libraries GLOBAL PROPERTY MLIR_ALL_LIBS)
  llvm_map_components_to_libnames(llvm_libraries OrcJIT Passes ${LLVM_TARGETS_TO_BUILD})
  target_link_libraries(TileMLIR INTERFACE ${mlir_libraries} ${llvm_libraries})
endif()
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(TileMLIR INTERFACE -fno-rtti)
endif()
# ccache can reuse a precompiled header only if it holds no timestamp.
target_compile_options(TileMLIR INTERFACE
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

# Declares a library of the compiler. The first one owns the precompiled header.
function(tile_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC TileMLIR ${ARG_LINK})
  add_dependencies(${name} TileGenerated)
  if(name STREQUAL "TileIR")
    target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)
  else()
    target_precompile_headers(${name} REUSE_FROM TileIR)
  endif()
endfunction()
