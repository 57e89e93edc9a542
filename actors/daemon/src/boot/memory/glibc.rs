#![allow(unsafe_code)]

/// Left to itself, glibc learns the size of the largest block that was freed, and from then on keeps
/// twice that much in the arena of each thread. Setting the thresholds stops the learning.
pub fn keep_little() {
    const MIB: i32 = 1 << 20;
    for (setting, value) in
        [(libc::M_MMAP_THRESHOLD, MIB), (libc::M_TRIM_THRESHOLD, MIB), (libc::M_ARENA_MAX, 1)]
    {
        // SAFETY: it takes two integers, and no other thread exists yet.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// Returns the free pages in the middle of the heap to the system.
pub fn release() {
    // SAFETY: it takes one integer, and locks the heap itself.
    unsafe { libc::malloc_trim(0) };
}
