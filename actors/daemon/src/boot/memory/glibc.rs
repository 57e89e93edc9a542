#![allow(unsafe_code)]

/// Configures glibc's allocator to keep little freed memory. By default, glibc tracks the size of
/// the largest block that was freed, and from then on keeps twice that much in each thread's arena.
/// Setting the thresholds turns that adjustment off.
pub fn limit_retained_memory() {
    const MIB: i32 = 1 << 20;
    for (setting, value) in
        [(libc::M_MMAP_THRESHOLD, MIB), (libc::M_TRIM_THRESHOLD, MIB), (libc::M_ARENA_MAX, 1)]
    {
        // SAFETY: `mallopt` takes only two integers, and no other thread exists yet.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// Returns the free pages in the middle of the heap to the system.
pub fn release() {
    // SAFETY: `malloc_trim` takes only an integer, and locks the heap itself.
    unsafe { libc::malloc_trim(0) };
}
