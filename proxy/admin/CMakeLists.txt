gradpack_part(admin SOURCES tally.c PUBLIC gp_codec)
