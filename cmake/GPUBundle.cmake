# What `make gpu-bundle` packs: the tools with LLVM and MLIR linked in, and the tests.

# The packages' CMake files always choose the shared libraries, so the archives are named here.
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
file(GLOB polly ${LLVM_LIBRARY_DIR}/libPolly*.a)
set(own TileAnalysis TileAutodiff TileCodegen TileCompiler TileCPU TileGPU TileIR TileRunSupport
        TileTransforms)
list(TRANSFORM own REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE own_archives)

foreach(tool tile-run tile-opt)
  get_target_property(sources ${tool} SOURCES)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/tools/${tool}/)
  add_executable(${tool}-static EXCLUDE_FROM_ALL ${sources})
  add_dependencies(${tool}-static ${own})
  target_compile_definitions(${tool}-static PRIVATE TILE_OPT_MINIMAL)
  target_compile_options(${tool}-static PRIVATE
    $<TARGET_PROPERTY:TileMLIR,INTERFACE_COMPILE_OPTIONS>)
  target_link_libraries(${tool}-static PRIVATE
    -Wl,--start-group ${own_archives} ${archives} ${polly} -Wl,--end-group TileRuntime -l:libz.a
    -l:libzstd.a)
  target_link_options(${tool}-static PRIVATE -Wl,--gc-sections)
  set_target_properties(${tool}-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  install(PROGRAMS $<TARGET_FILE:${tool}-static> DESTINATION bin RENAME ${tool}
          COMPONENT GPUBundle EXCLUDE_FROM_ALL)
  set_target_properties(${tool}-static PROPERTIES
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/../lib LINK_FLAGS -s)
endforeach()

set(bundled COMPONENT GPUBundle EXCLUDE_FROM_ALL)
set_target_properties(tile-cuda-tests PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS tile-cuda-tests RUNTIME DESTINATION bin ${bundled})
install(TARGETS TileRuntime TileEmulator LIBRARY DESTINATION lib ${bundled})
install(IMPORTED_RUNTIME_ARTIFACTS TBB::tbb LIBRARY DESTINATION lib ${bundled})
install(FILES ${TILE_CUDA_HOME}/nvvm/libdevice/libdevice.10.bc DESTINATION cuda/nvvm/libdevice
        ${bundled})
install(DIRECTORY test/Execution DESTINATION test ${bundled} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY examples DESTINATION . ${bundled} FILES_MATCHING PATTERN *.mlir)
install(PROGRAMS scripts/gpu_check.py DESTINATION . RENAME check ${bundled})
