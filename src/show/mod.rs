//! `ncclscope show`.
