foreach(directory IR Analysis Transforms Autodiff Codegen CPU GPU Runtime Emulator Compiler)
  add_subdirectory(${directory})
endforeach()
