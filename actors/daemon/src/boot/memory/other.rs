//! On systems without glibc, the allocator keeps its default behavior.

pub fn keep_little() {}

pub fn release() {}
