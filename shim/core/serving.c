#include "shim/core/serving.h"

_Atomic unsigned serving_generation;
_Thread_local bool serving_thread_runs_event_loop;
