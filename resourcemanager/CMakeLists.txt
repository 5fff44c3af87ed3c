heddle_part(heddle_resourcemanager USES heddle_thrift ${LIB_sqlite3} ${CMAKE_DL_LIBS})
