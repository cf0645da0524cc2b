# The runtime links no LLVM or MLIR, so that compiled modules can run without them.
add_library(TileRuntime SHARED
  Array.cpp
  Call.cpp
  Cuda/Copy.cpp
  Cuda/Device.cpp
  Cuda/Driver.cpp
  Cuda/Launch.cpp
  Cuda/Stream.cpp
  EntryPoint.cpp
  HostArrays.cpp
  Launch.cpp
  PackedArray.cpp
  Pool.cpp
  Sums.cpp
  Tape.cpp
)
target_link_libraries(TileRuntime PRIVATE TBB::tbb ${CMAKE_DL_LIBS})
# It opens the emulator by name.
set_target_properties(TileRuntime PROPERTIES BUILD_RPATH $ORIGIN INSTALL_RPATH $ORIGIN)
