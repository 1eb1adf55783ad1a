gradpack_part(index SOURCES index.c PRIVATE gp_codec)
