//! The readers, on composed text.
