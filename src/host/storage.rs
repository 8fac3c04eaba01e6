//! BAR1, and what cuFile's log says about registering buffers in it.

use super::cufile_log::CufileEvent;
use super::readings::Readings;
use crate::reader::row::Cited;
use crate::types::Evidence;
use crate::types::words::bytes;

/// One GPU's BAR1. Sizes are in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Bar1<'a> {
    /// Its place in the output.
    pub gpu: u32,
    pub name: Option<&'a str>,
    pub total: u64,
    /// gdscheck does not print this.
    pub free: Option<u64>,
    pub memory: Option<u64>,
    pub evidence: &'a Evidence,
}

/// Whether a buffer can be registered, from the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Fits,
    /// Above three quarters of the total: with 252 of 256 MiB free, 192 MiB is known to register and 224 to fail.
    Tight,
    TooLarge,
}

#[derive(Debug)]
pub struct RegistrationFailure<'a> {
    pub size: Option<u64>,
    /// A cause, other than BAR1, that the log names.
    pub obstacle: Option<Cited<&'static str>>,
    pub evidence: &'a Evidence,
}

impl Bar1<'_> {
    pub fn fit(&self, size: u64) -> Fit {
        match size {
            _ if size > self.free.unwrap_or(self.total) => Fit::TooLarge,
            _ if size > self.total / 4 * 3 => Fit::Tight,
            _ => Fit::Fits,
        }
    }

    /// `252 MiB of 256 MiB free`
    pub fn amounts(&self) -> String {
        self.free.map_or(format!("{} in all", bytes(self.total)), |free| {
            format!("{} of {} free", bytes(free), bytes(self.total))
        })
    }
}

impl Readings {
    /// From nvidia-smi, or else from gdscheck.
    pub fn bar1(&self) -> Vec<Bar1<'_>> {
        let queried = (0..).zip(&self.smi.gpus).filter_map(|(index, gpu)| {
            let total = gpu.bar1_total.as_ref()?;
            let free = gpu.bar1_free.as_ref();
            let memory = gpu.memory.as_ref().map(|memory| memory.value);
            Some(Bar1 {
                gpu: index,
                name: gpu.name.as_ref().map(|name| name.value.as_str()),
                total: total.value,
                free: free.map(|free| free.value),
                memory,
                evidence: &total.evidence,
            })
        });
        let queried: Vec<_> = queried.collect();
        let checked = self.gds.gpus.iter().map(|(&gpu, fact)| Bar1 {
            gpu,
            name: Some(&fact.value.name),
            total: fact.value.bar1_total,
            free: None,
            memory: None,
            evidence: &fact.evidence,
        });
        if queried.is_empty() { checked.collect() } else { queried }
    }

    /// How `size` bytes fit on the first of the GPUs where they fit worst.
    pub fn bar1_fit(&self, size: u64) -> Option<(Fit, Bar1<'_>)> {
        self.bar1().into_iter().rev().map(|bar1| (bar1.fit(size), bar1)).max_by_key(|&(fit, _)| fit)
    }

    pub fn logged(&self, event: &CufileEvent) -> Option<&Evidence> {
        self.cufile_log.iter().find(|seen| seen.value == *event).map(|seen| &seen.evidence)
    }

    /// cuFile's own statement that a buffer did not fit.
    pub fn bar1_refusal(&self) -> Option<&Cited<CufileEvent>> {
        self.cufile_log.iter().find(|event| matches!(event.value, CufileEvent::BarExhausted { .. }))
    }

    pub fn registration_failure(&self) -> Option<RegistrationFailure<'_>> {
        let mut size = None;
        let mut obstacle = None;
        let mut first = None;
        for event in &self.cufile_log {
            match event.value {
                CufileEvent::RegisterSize(bytes) => size = size.or(Some(bytes)),
                CufileEvent::RegisterObstacle(value) => {
                    obstacle = obstacle.or(Some(Cited { value, evidence: event.evidence.clone() }))
                }
                _ => continue,
            }
            first = first.or(Some(&event.evidence));
        }
        let evidence = self
            .logged(&CufileEvent::RegisterFailed)
            .or(self.logged(&CufileEvent::DescriptorFailed))
            .or(first)?;
        Some(RegistrationFailure { size, obstacle, evidence })
    }

    /// The size of the largest buffer that was registered for RDMA.
    pub fn largest_registration(&self) -> Option<Cited<u64>> {
        let sizes = self.cufile_log.iter().filter_map(|event| match event.value {
            CufileEvent::Registered { size } => {
                Some(Cited { value: size?, evidence: event.evidence.clone() })
            }
            _ => None,
        });
        sizes.max_by_key(|size| size.value)
    }
}
