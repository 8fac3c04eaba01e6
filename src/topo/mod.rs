//! Machines as NCCL sees them. Knows nothing about logs.
