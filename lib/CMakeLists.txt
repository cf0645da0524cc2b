foreach(directory IR Analysis Transforms Autodiff Codegen CPU Runtime Compiler)
  add_subdirectory(${directory})
endforeach()
