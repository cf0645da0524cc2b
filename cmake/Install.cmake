# `cmake --install`, and the files behind find_package(TileDialect).

include(CMakePackageConfigHelpers)
set(package lib/cmake/TileDialect)

# TileRuntime becomes TileDialect::Runtime, and so on.
function(tile_export set)
  foreach(target ${ARGN})
    string(REGEX REPLACE ^Tile "" name ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
    add_library(TileDialect::${name} ALIAS ${target})
  endforeach()
  install(TARGETS ${ARGN} EXPORT ${set} ARCHIVE DESTINATION lib LIBRARY DESTINATION lib)
  install(EXPORT ${set} NAMESPACE TileDialect:: DESTINATION ${package})
endfunction()

tile_export(RuntimeTargets TileRuntime)
install(TARGETS TileEmulator LIBRARY DESTINATION lib)
install(DIRECTORY include/TileDialect DESTINATION include FILES_MATCHING PATTERN *.h PATTERN *.td)
if(TILE_BUILD_COMPILER)
  tile_export(CompilerCTargets TileCompilerC)
  tile_export(CompilerTargets TileMLIR ${TILE_LIBRARIES} TileMLIRCAPI)
  install(TARGETS tile-opt tile-run TilePlugin RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/include/TileDialect DESTINATION include
          FILES_MATCHING PATTERN *.h.inc PATTERN CMakeFiles EXCLUDE)
endif()

configure_file(cmake/TileDialectConfig.cmake.in TileDialectConfig.cmake @ONLY)
write_basic_package_version_file(TileDialectConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/TileDialectConfig.cmake
              ${PROJECT_BINARY_DIR}/TileDialectConfigVersion.cmake DESTINATION ${package})
