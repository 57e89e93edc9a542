//! On systems without glibc, the allocator keeps its default behavior.

pub fn limit_retained_memory() {}

pub fn release() {}
