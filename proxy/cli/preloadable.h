#pragma once

/* Warns if the loader will not preload a library into this command, or into the interpreter that it names. */
void gp_warn_unless_preloadable(const char *command);
