foreach(directory IR Transforms Codegen CPU Runtime Compiler)
  add_subdirectory(${directory})
endforeach()
