//! Each engine, driven through a whole session.

mod acp;
mod claude;
mod gauge;
mod terminal;
