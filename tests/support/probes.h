/* Single calls that show which policy is in force. */
#pragma once

/* Makes one blocking connect, which must be refused. Returns its attempts, by the kernel's count.
 */
int attempts_to(const char *ip, int port);
int attempts_to_name(const char *name, int port);

/* Looks up a name's IPv4 addresses: their number, or an EAI_* code. */
int count_addresses(const char *name);
