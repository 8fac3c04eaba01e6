//! Watches inputs that are still growing.
