/* What a process says about itself at the end: the table, the report and the state. */
#pragma once

#include "policy/counts.h"

/* Something was retried or injected, so RETRY_STATS=auto has a table to print. */
void summary_note_event(void);

/* These two need no lock, and make no system call. */
bool summary_table_is_due(void);
bool summary_is_due(void);

void summary_print_table(void);

/* The same table, of any rows. */
void summary_print_rows(const struct report_row *shown, size_t count);

/* Does nothing the second time. */
void summary_finish(void);

/* Before an exec. Should that fail, the process counts on from zero. */
void summary_finish_and_start_over(void);

void summary_reset_after_fork(void);
