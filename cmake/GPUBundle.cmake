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
install(FILES ${TILE_CUDA_HOME}/nvvm/libdevice/libdevice.10.bc DESTINATION cuda/nvvm/libdevice
        ${bundled})
install(DIRECTORY test/Execution DESTINATION test ${bundled} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY examples DESTINATION . ${bundled} FILES_MATCHING PATTERN *.mlir)
install(PROGRAMS scripts/gpu_check.py DESTINATION . RENAME check ${bundled})
install(FILES bench/__init__.py bench/case.py bench/network.py DESTINATION bench ${bundled})
install(DIRECTORY bench/gpu DESTINATION bench ${bundled}
        PATTERN __pycache__ EXCLUDE PATTERN report.py EXCLUDE)
install(PROGRAMS scripts/gpu-benchmark DESTINATION . RENAME benchmark ${bundled})
