tile_library(TileAnalysis
  Accesses.cpp
  Ownership.cpp
  LINK TileIR
)
