/*
 * The settings in this process's environment. RETRY_* may be a program's own, so the command
 * neither reads nor writes such a variable by name. `name` is as in "log" or "connect_deadline".
 */
#pragma once

/* The value in force of an option that is a path or rules. It is allocated; NULL if it is unset. */
char *variable_value(const char *name);

/* What a flag does, for this process and its descendants. "" means the default. */
void variable_override(const char *name, const char *value);

/* Undoes that. */
void variable_restore(const char *name);
