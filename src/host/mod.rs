//! One reader for each host tool's output. Knows nothing about logs.
