# A stand-in CUDA driver that interprets PTX. It shares no code with the compiler.
add_library(TileEmulator SHARED
  Access.cpp
  BulkCopyOps.cpp
  ControlOps.cpp
  Decoder.cpp
  Device.cpp
  Driver.cpp
  DriverMemory.cpp
  DriverStreams.cpp
  FloatOps.cpp
  GlobalMemory.cpp
  IntegerOps.cpp
  Lexer.cpp
  Linker.cpp
  Machine.cpp
  MemoryOps.cpp
  MoveOps.cpp
  Numbers.cpp
  Parser.cpp
  Print.cpp
  SharedMemory.cpp
  Streams.cpp
  TensorMap.cpp
  WarpGroupOps.cpp
  WarpOps.cpp
)
# FloatOps.cpp changes the rounding mode, and must not fuse what PTX keeps apart.
set_source_files_properties(FloatOps.cpp PROPERTIES COMPILE_OPTIONS "-frounding-math;-ffp-contract=off")
target_include_directories(TileEmulator PRIVATE ${PROJECT_SOURCE_DIR}/include)
