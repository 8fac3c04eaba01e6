//! Host evidence, through the binary.

mod collect;
mod judge;
