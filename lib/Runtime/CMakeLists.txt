# The runtime links no LLVM or MLIR, so that compiled modules can run without them.
add_library(TileRuntime SHARED
  Array.cpp
  C/Arrays.cpp
  C/Devices.cpp
  C/Modules.cpp
  Call.cpp
  Cuda/Copy.cpp
  Cuda/Device.cpp
  Cuda/Driver.cpp
  Cuda/Launch.cpp
  Cuda/Stream.cpp
  Cuda/TensorMaps.cpp
  EntryPoint.cpp
  HostArrays.cpp
  Image.cpp
  Launch.cpp
  LaunchTape.cpp
  Memory.cpp
  Module.cpp
  ModuleFile.cpp
  PackedArray.cpp
  Pool.cpp
  Processor.cpp
  Sums.cpp
  Tape.cpp
  Team.cpp
  Threads.cpp
)
target_link_libraries(TileRuntime PRIVATE TBB::tbb ${CMAKE_DL_LIBS})
# It opens the emulator by name. Its namespaces share names, so its files are compiled apart.
set_target_properties(TileRuntime PROPERTIES BUILD_RPATH $ORIGIN UNITY_BUILD OFF)
target_include_directories(TileRuntime PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
# At -O2 alone, GCC fills an array one element at a time.
target_compile_options(TileRuntime PRIVATE -ftree-vectorize)
# Calls within the library need not go through the PLT.
target_compile_options(TileRuntime PRIVATE -fno-semantic-interposition)
target_link_options(TileRuntime PRIVATE LINKER:-Bsymbolic-functions)
