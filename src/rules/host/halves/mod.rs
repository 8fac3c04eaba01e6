//! The host's side of rules that a log or a topology can raise too.
//!
//! Each `with_hosts` takes what the rule made of the job, confirms or weakens that, and adds what the
//! hosts show by themselves.

pub mod acs;
pub mod cores;
pub mod fabric;
pub mod limits;
pub mod mig;
pub mod nvlinks;
pub mod pcie;
pub mod peermem;
pub mod ports;
pub mod ras;
