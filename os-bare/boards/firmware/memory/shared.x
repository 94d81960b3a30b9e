
/* SHARED starts 4 MiB into the file that the host maps. No section lies in it, so no loader or
   start-up code touches it. */
__window_start = ORIGIN(SHARED);
__window_end = ORIGIN(SHARED) + 64K;
__small_window_end = ORIGIN(SHARED) + 1K;

/* Message buffers, which the other side can read too: a megabyte for the writer of each half. */
__first_buffers_start = ORIGIN(SHARED) + 1M;
__first_buffers_end = ORIGIN(SHARED) + 2M;
__second_buffers_start = ORIGIN(SHARED) + 2M;
__second_buffers_end = ORIGIN(SHARED) + 3M;
