//! The stored form of a summary.
