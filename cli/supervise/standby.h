/*
 * What takes the place of a supervisor that was killed. With nobody at the filter's listener every
 * stopped call would fail, and Go would die at its next thread.
 */
#pragma once

/* Lets every call pass, until no process is left to make one. */
void standby_serve(int listener);
