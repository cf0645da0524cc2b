tile_library(TileCodegen
  ABI.cpp
  Butterfly.cpp
  Emitter.cpp
  FFTPlan.cpp
  LowerAsserts.cpp
  LowerHost.cpp
  LINK TileIR TileRuntime
)
