/* A library whose constructor runs the scenario's code before the library under test has started.
 */

/* Weak, because a checker's launcher is handed the same preloads as the scenario. */
__attribute__((weak)) void run_before_the_library_starts(void);

__attribute__((constructor)) static void call_early(void)
{
    if (run_before_the_library_starts)
        run_before_the_library_starts();
}
