/* The benchmark's measuring tools. Each takes its operands and prints tab-separated figures. */
#pragma once

/* GROUP THREADS MILLISECONDS -> name, bare ns, wrapped ns, ratio, target, added system calls */
void measure_calls(char **operands);

/* MILLISECONDS -> the first three of those figures for a blocking connect, fit to run under a
 * tracer */
void measure_connect(char **operands);

/* MILLISECONDS BASELINE COMMAND -> the baseline's microseconds, the command's, ratio */
void measure_launch(char **operands);

/* PORT MILLISECONDS COMMAND -> milliseconds from the server's return to the command's connection */
void measure_recovery(char **operands);

/* ADDRESS THREADS -> milliseconds that their connects to a closed port wait, and of CPU meanwhile
 */
void measure_idle(char **operands);

/*
 * SOCKETS -> milliseconds of outage, of CPU during it, of that and the connects before it;
 * microseconds of CPU for each socket, from its connect to its connection
 */
void measure_storm(char **operands);
