# The runtime links no LLVM or MLIR, so that compiled modules can run without them.
add_library(TileRuntime SHARED
  Array.cpp
  Call.cpp
  EntryPoint.cpp
  HostArrays.cpp
  Launch.cpp
  PackedArray.cpp
  Pool.cpp
  Sums.cpp
  Tape.cpp
)
target_link_libraries(TileRuntime PRIVATE TBB::tbb)
