// What the compiler calls at each memory access.

enum { SEQ_CST = 5 };
#define PLAIN(n) \
    void __tsan_read##n(void *p) { NOTE_SITE, touch(p, LOAD); } \
    void __tsan_write##n(void *p) { NOTE_SITE, touch(p, STORE); } \
    void __tsan_unaligned_read##n(void *p) { NOTE_SITE, touch(p, LOAD); } \
    void __tsan_unaligned_write##n(void *p) { NOTE_SITE, touch(p, STORE); }
PLAIN(1) PLAIN(2) PLAIN(4) PLAIN(8) PLAIN(16)

#define UPDATE(n, name, value) \
    uint##n##_t __tsan_atomic##n##_##name(volatile uint##n##_t *p, uint##n##_t v, int order) { \
        NOTE_SITE, atomic_access(p, READ_MODIFY_WRITE); \
        uint##n##_t old = *p; \
        return *p = value, old; \
    }
#define ATOMIC(n) \
    uint##n##_t __tsan_atomic##n##_load(volatile uint##n##_t *p, int order) { \
        return NOTE_SITE, atomic_access(p, LOAD), *p; \
    } \
    void __tsan_atomic##n##_store(volatile uint##n##_t *p, uint##n##_t v, int order) { \
        NOTE_SITE, atomic_access(p, order == SEQ_CST ? READ_MODIFY_WRITE : STORE), *p = v; \
    } \
    uint##n##_t __tsan_atomic##n##_compare_exchange_val(volatile uint##n##_t *p, uint##n##_t expected, uint##n##_t v) { \
        NOTE_SITE, atomic_access(p, READ_MODIFY_WRITE); \
        uint##n##_t old = *p; \
        return *p = old == expected ? v : old, old; \
    } \
    UPDATE(n, exchange, v) UPDATE(n, fetch_add, old + v) UPDATE(n, fetch_sub, old - v) UPDATE(n, fetch_and, old & v) \
    UPDATE(n, fetch_or, old | v) UPDATE(n, fetch_xor, old ^ v) UPDATE(n, fetch_nand, ~(old & v))
ATOMIC(8) ATOMIC(16) ATOMIC(32) ATOMIC(64)

void __tsan_init(void) {}
void __tsan_func_entry(void *caller) { clocks[me] += CALL; }
void __tsan_func_exit(void) {}
void __tsan_atomic_thread_fence(int order) { if (order == SEQ_CST) drain_stores(); }
void __tsan_atomic_signal_fence(int order) {}
void *__tsan_memset(void *to, int byte, size_t size) {
    return NOTE_SITE, touch_range(to, size, STORE), memset(to, byte, size);
}
void *__tsan_memmove(void *to, const void *from, size_t size) {
    memmove(to, from, size);
    return NOTE_SITE, touch_range(from, size, LOAD), touch_range(to, size, STORE), to;
}
void *__tsan_memcpy(void *to, const void *from, size_t size) __attribute__((alias("__tsan_memmove")));
