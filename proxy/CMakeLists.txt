foreach(part index pool dissect state admin link capture ingress engine sidecar cli)
    add_subdirectory(${part})
endforeach()
