// A simulated machine with a core for each thread, for Rust that was compiled with -Zsanitizer=thread.
//
// The compiler calls a `__tsan_*` function at each memory access. This defines those functions, and the C
// library's threads, futex and clock. It is one translation unit, since it runs at every access.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <immintrin.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

// Each part uses only those above it.
#include "costs.h"
#include "cores.h"
#include "caches.h"
#include "accesses.h"
#include "kernel.h"
#include "probes.h"
