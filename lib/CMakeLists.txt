foreach(directory IR Analysis Transforms Autodiff Codegen CPU GPU Compiler CAPI)
  add_subdirectory(${directory})
endforeach()
