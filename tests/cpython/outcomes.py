"""Runs one of CPython's suites, and writes each test's name and outcome to a file."""

import fnmatch
import sys
import unittest

from test import support

LEFT_OUT = {
    "*VSOCK*": "its sockets are not confined to the network namespace",
    "*.GeneralModuleTests.test_getnameinfo": "it names an outside host",
    "*.GeneralModuleTests.test_idna": "it names an outside host",
}


def each_test(suite):
    for member in suite:
        if isinstance(member, unittest.TestSuite):
            yield from each_test(member)
        else:
            yield member


def reason_to_leave_out(test):
    reasons = (why for glob, why in LEFT_OUT.items() if fnmatch.fnmatch(test.id(), glob))
    return next(reasons, None)


def name_of(test):
    return getattr(test, "test_case", test).id()  # a subtest counts as its parent


def choose_tests(suite_name, outcomes):
    """Only the suite may hold the tests: it frees each in turn, and they collect garbage often."""
    chosen = unittest.TestSuite()
    for test in each_test(unittest.defaultTestLoader.loadTestsFromName("test." + suite_name)):
        reason = reason_to_leave_out(test)
        outcomes[test.id()] = "left out, as " + reason if reason else "not run"
        if not reason:
            chosen.addTest(test)
    return chosen


def main(suite_name, path):
    support.use_resources = []
    outcomes = {}

    class Result(unittest.TextTestResult):
        def startTest(self, test):
            outcomes[test.id()] = "passed"
            super().startTest(test)

    result = unittest.TextTestRunner(resultclass=Result).run(choose_tests(suite_name, outcomes))
    outcomes.update((name_of(test), "skipped") for test, _ in result.skipped)
    outcomes.update((name_of(test), "failed") for test, _ in result.failures + result.errors)
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(f"{name}: {outcome}\n" for name, outcome in outcomes.items())


if __name__ == "__main__":
    main(*sys.argv[1:])
