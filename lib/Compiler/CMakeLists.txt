tile_library(TileCompiler
  Build.cpp
  Cache.cpp
  Compiler.cpp
  Entries.cpp
  Manifest.cpp
  Pipelines.cpp
  Text.cpp
  LINK TileAutodiff TileCPU TileGPU TileRuntime TileTransforms
)
