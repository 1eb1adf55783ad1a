foreach(part pool dissect state admin link capture sidecar cli)
    add_subdirectory(${part})
endforeach()
