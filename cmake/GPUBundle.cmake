# What `make gpu-bundle` packs: the tools with LLVM and MLIR linked in, and the tests.

foreach(tool tile-run tile-opt)
  get_target_property(sources ${tool} SOURCES)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/tools/${tool}/)
  add_executable(${tool}-static EXCLUDE_FROM_ALL ${sources})
  tile_link_statically(${tool}-static TileRunSupport)
  target_compile_definitions(${tool}-static PRIVATE TILE_OPT_MINIMAL)
  set_target_properties(${tool}-static PROPERTIES
    BUILD_WITH_INSTALL_RPATH ON EXPORT_COMPILE_COMMANDS OFF)
  install(PROGRAMS $<TARGET_FILE:${tool}-static> DESTINATION bin RENAME ${tool}
          COMPONENT GPUBundle EXCLUDE_FROM_ALL)
endforeach()

set(bundled COMPONENT GPUBundle EXCLUDE_FROM_ALL)
install(TARGETS tile-cuda-tests RUNTIME DESTINATION bin ${bundled})
install(TARGETS TileRuntime TileEmulator LIBRARY DESTINATION lib ${bundled})
install(IMPORTED_RUNTIME_ARTIFACTS TBB::tbb LIBRARY DESTINATION lib ${bundled})
# The other machine's C++ library may be older than GCC 16's.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6
                OUTPUT_VARIABLE standard_library OUTPUT_STRIP_TRAILING_WHITESPACE)
file(REAL_PATH ${standard_library} standard_library)
install(FILES ${standard_library} DESTINATION lib RENAME libstdc++.so.6 ${bundled})
install(FILES ${TILE_CUDA_HOME}/nvvm/libdevice/libdevice.10.bc DESTINATION cuda/nvvm/libdevice
        ${bundled})
install(DIRECTORY test/Execution test/Fuzz DESTINATION test ${bundled}
        PATTERN __pycache__ EXCLUDE PATTERN Parsers EXCLUDE)
install(FILES test/Embedding/conftest.py test/Embedding/Packages/test_torch_gpu.py
        DESTINATION test/Embedding ${bundled})
install(DIRECTORY examples DESTINATION . ${bundled} FILES_MATCHING PATTERN *.mlir)
install(PROGRAMS scripts/gpu_check.py DESTINATION . RENAME check ${bundled})
install(FILES bench/__init__.py bench/case.py bench/network.py DESTINATION bench ${bundled})
install(DIRECTORY bench/gpu DESTINATION bench ${bundled}
        PATTERN __pycache__ EXCLUDE PATTERN report.py EXCLUDE)
install(PROGRAMS scripts/gpu-benchmark DESTINATION . RENAME benchmark ${bundled})

# The Python package. Its binding travels as source, for `check` to build for the Python that is there.
add_library(TileCompilerC-static SHARED EXCLUDE_FROM_ALL lib/CAPI/Compiler.cpp)
tile_link_statically(TileCompilerC-static)
target_link_options(TileCompilerC-static PRIVATE $<TARGET_PROPERTY:TileCompilerC,LINK_OPTIONS>)
set_target_properties(TileCompilerC-static PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON EXPORT_COMPILE_COMMANDS OFF)
install(FILES $<TARGET_FILE:TileCompilerC-static> DESTINATION lib RENAME libTileCompilerC.so
        ${bundled})
install(DIRECTORY python/native python/tile_dialect DESTINATION python ${bundled}
        PATTERN __pycache__ EXCLUDE)
install(DIRECTORY include/TileDialect/C DESTINATION python/native/TileDialect ${bundled})
