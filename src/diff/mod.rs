//! `ncclscope diff`.
