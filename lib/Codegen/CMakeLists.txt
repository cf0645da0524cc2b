tile_library(TileCodegen
  ABI.cpp
  Butterfly.cpp
  CoreOps.cpp
  Emitter.cpp
  FFTPlan.cpp
  Flatten.cpp
  LowerAsserts.cpp
  LowerHost.cpp
  Machine.cpp
  Math.cpp
  Narrow.cpp
  Print.cpp
  LINK TileIR TileRuntime
)
