//! `ncclscope redact`.
