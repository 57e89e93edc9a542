//! Other systems' allocators are left to themselves.

pub fn keep_little() {}

pub fn release() {}
