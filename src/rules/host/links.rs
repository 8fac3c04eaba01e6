//! NVLinks and PCIe widths as host tools show them, for the topology rules of the same names.

use super::halves::{nvlinks, pcie};
use super::prelude::*;

pub(in crate::rules) fn nvlink_findings(case: &Case<'_>, rule: &Rule) -> Vec<Finding> {
    each_host(case, |host| nvlinks::inactive_links(host, rule))
}

pub(in crate::rules) fn pcie_findings(case: &Case<'_>, rule: &Rule) -> Vec<Finding> {
    each_host(case, |host| pcie::narrow_widths(host, rule))
}
