// What the loads call. None of it costs a cache line.

static uint64_t jobs_done;
static Time last_job_done;

void sim_pause(void) { clocks[me] += PAUSE; }
void sim_work(uint64_t ns) { clocks[me] += about(ns * NS); }
void sim_job_done(void) { jobs_done++, last_job_done = later(last_job_done, clocks[me]); }
uint64_t sim_jobs_done(void) { return jobs_done; }
uint64_t sim_last_job_done(void) { return last_job_done / NS; }
uint64_t sim_now(void) { return clocks[me] / NS; }

void sim_reset_profile(void) { memset(sites, 0, sizeof sites); }
void sim_print_profile(void) {
    extern char __executable_start;
    for (size_t i = 0; i < SITES; i++)
        if (sites[i].waited) fprintf(stderr, "%llu %#lx\n", sites[i].waited / NS, sites[i].code - 1 - (uintptr_t)&__executable_start);
}
