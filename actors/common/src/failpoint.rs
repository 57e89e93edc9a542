//! Lets tests make an actor panic. Release builds have no way to arm a point.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

static ARMED: Mutex<BTreeMap<String, u32>> = Mutex::new(BTreeMap::new());

/// Makes the next `times` passes through the point `name` panic.
#[cfg(debug_assertions)]
pub fn arm(name: String, times: u32) {
    ARMED.lock().unwrap_or_else(PoisonError::into_inner).insert(name, times);
}

/// Marks the point `name`. This panics if a test has armed that point.
pub fn pass(name: impl Display) {
    if !cfg!(debug_assertions) {
        return;
    }
    let mut armed = ARMED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(left @ 1..) = armed.get_mut(&name.to_string()) {
        *left -= 1;
        drop(armed);
        panic!("failpoint {name}");
    }
}
