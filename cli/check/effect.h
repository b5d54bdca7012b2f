/* Finds settings that are valid, and yet cannot do what their writer meant. */
#pragma once

/* Prints a note on each, for the settings that are loaded. */
void remark_on_settings(void);
