/* Each test's working directory is a file system of its own, so its path never varies. */
#pragma once

#define TEST_DIRECTORY "/run/test"
#define REPORT_FILE TEST_DIRECTORY "/report.csv"
#define STDOUT_FILE TEST_DIRECTORY "/stdout"
#define STDERR_FILE TEST_DIRECTORY "/stderr"
/* A scenario, or any child of it, says through these that it failed or does not apply. */
#define FAILURE_FILE TEST_DIRECTORY "/.failure"
#define LEFT_OUT_FILE TEST_DIRECTORY "/.left-out"
