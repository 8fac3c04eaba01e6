//! Gathers a host's evidence into an archive.
