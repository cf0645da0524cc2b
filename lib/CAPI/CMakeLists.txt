# Only the two functions of C/Compiler.h are visible, so that another LLVM in the process does no
# harm.
add_library(TileCompilerC SHARED Compiler.cpp)
target_link_libraries(TileCompilerC PUBLIC TileRuntime)
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: tileCompile*; local: *; };\n")
target_link_options(TileCompilerC PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
if(TILE_STATIC_LLVM)
  tile_link_statically(TileCompilerC)
else()
  target_link_libraries(TileCompilerC PRIVATE TileCompiler)
endif()

tile_library(TileMLIRCAPI MLIR.cpp LINK TileCompiler MLIRCAPIIR)

add_library(TilePlugin MODULE Plugin.cpp)
target_link_libraries(TilePlugin PRIVATE TileCompiler)
target_compile_definitions(TilePlugin PRIVATE TILE_VERSION="${PROJECT_VERSION}")
set_target_properties(TilePlugin PROPERTIES PREFIX "")
