# How the compiler's targets are declared: MLIR usage, TableGen and static linking.

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "tile needs MLIR 22, but ${MLIR_DIR} has ${LLVM_VERSION}; set MLIR_DIR")
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# TableGen takes its search path from the directory, not from targets.
include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})

add_library(TileMLIR INTERFACE)
target_compile_features(TileMLIR INTERFACE cxx_std_23)
target_include_directories(TileMLIR INTERFACE $<INSTALL_INTERFACE:include>)
if(TARGET MLIR AND TARGET LLVM)
  target_link_libraries(TileMLIR INTERFACE MLIR LLVM)
else()
  get_property(mlir_libraries GLOBAL PROPERTY MLIR_ALL_LIBS)
  llvm_map_components_to_libnames(llvm_libraries IRReader Linker Passes ${LLVM_TARGETS_TO_BUILD})
  target_link_libraries(TileMLIR INTERFACE ${mlir_libraries} ${llvm_libraries})
endif()
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(TileMLIR INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
endif()
file(STRINGS ${LLVM_LIBRARY_DIR}/libMLIRIR.a spelled_by_clang REGEX "SymbolTable<Empty>" LIMIT_COUNT 1)
if(spelled_by_clang)
  target_compile_options(TileMLIR INTERFACE
    $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-includeTileDialect/IR/TraitNames.h>)
endif()

set(TILE_LIBRARIES TileAnalysis TileAutodiff TileCodegen TileCompiler TileCPU TileGPU TileIR
                   TileTransforms)

# Declares a library of the compiler.
function(tile_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC TileMLIR ${ARG_LINK})
  add_dependencies(${name} TileGenerated)
endfunction()

# Gives a target the compiler, any more libraries, and the parts of LLVM and MLIR that they use. The
# packages' CMake files always choose the shared ones, so the archives are named here.
function(tile_link_statically target)
  file(GLOB theirs ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a
                   ${LLVM_LIBRARY_DIR}/libPolly*.a)
  set(ours ${TILE_LIBRARIES} ${ARGN})
  add_dependencies(${target} ${ours})
  list(TRANSFORM ours REPLACE ".+" "$<TARGET_FILE:\\0>")
  target_compile_options(${target} PRIVATE $<TARGET_PROPERTY:TileMLIR,INTERFACE_COMPILE_OPTIONS>)
  target_link_libraries(${target} PRIVATE
    -Wl,--start-group ${ours} ${theirs} -Wl,--end-group TileRuntime z zstd)
  target_link_options(${target} PRIVATE LINKER:--gc-sections,--as-needed,--strip-all)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)
endfunction()
