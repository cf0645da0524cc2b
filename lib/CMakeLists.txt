foreach(directory IR Analysis Transforms Autodiff Codegen CPU Runtime Emulator Compiler)
  add_subdirectory(${directory})
endforeach()
