find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# In the build, as in a wheel, the libraries are in the package's folder `lib`.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tile_dialect)
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ../../lib ${package}/lib SYMBOLIC)
file(GLOB sources CONFIGURE_DEPENDS tile_dialect/*.py* tile_dialect/py.typed)
foreach(source ${sources})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS native/Arguments.cpp native/Module.cpp)
target_link_libraries(_native PRIVATE TileRuntime ${CMAKE_DL_LIBS})
set_target_properties(_native PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)

set(in_wheel COMPONENT Python EXCLUDE_FROM_ALL)
install(TARGETS _native LIBRARY DESTINATION tile_dialect ${in_wheel})
install(TARGETS TileRuntime TileEmulator LIBRARY DESTINATION tile_dialect/lib ${in_wheel})
get_target_property(tbb TBB::tbb LOCATION)
file(REAL_PATH ${tbb} tbb)
install(FILES ${tbb} DESTINATION tile_dialect/lib RENAME libtbb.so.12 ${in_wheel})
if(TILE_BUILD_COMPILER)
  add_dependencies(_native TileCompilerC)
  install(TARGETS TileCompilerC LIBRARY DESTINATION tile_dialect/lib ${in_wheel})
endif()
