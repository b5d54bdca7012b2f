#pragma once

#include <stdbool.h>

enum {
    PLUGIN_ANSWER = 42
};

/* Exported as "plugin". */
struct plugin {
    bool (*connects)(int port, int type);
    bool (*opens)(const char *path, int flags);
    int (*getpagesize)(void); /* what these names have come to mean in the plugin */
    int (*shutdown)(int fd, int how);
    bool connected_at_load; /* to $PLUGIN_PORT */
};
