//! Questions that several tools answer together: VM or not, IOMMU, NVSwitches, peermem.

use super::cufile_log::CufileEvent;
use super::kernel::KernelEvent;
use super::pci::PciClass;
use super::readings::Readings;
use crate::reader::row::{Cited, stating};
use crate::types::Evidence;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Platform {
    BareMetal,
    /// A guest, or the host that passes its GPUs to guests. Both need ACS and the IOMMU.
    Virtual,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Iommu {
    Off,
    Passthrough,
    Translating,
}

fn fact<T>(value: T, evidence: Option<&Evidence>) -> Option<Cited<T>> {
    evidence.map(|evidence| Cited { value, evidence: evidence.clone() })
}

impl Readings {
    /// `None` if nothing tells. Any sign of virtualization outweighs the signs against it.
    pub fn platform(&self) -> Option<Cited<Platform>> {
        const EMULATED: [&str; 7] =
            ["QEMU", "Virtio", "Red Hat, Inc.", "VMware", "Hyper-V", "440FX", "XenSource"];
        let modes = || self.smi.gpus.iter().filter_map(|gpu| gpu.virtualization.as_ref());
        let devices = || self.pci.devices.values();
        let emulated =
            || devices().find(|device| EMULATED.iter().any(|name| device.description.contains(name)));
        let lent = || {
            self.pci
                .of_class(PciClass::Gpu)
                .filter_map(|gpu| gpu.driver.as_ref())
                .find(|driver| driver.value == "vfio-pci")
        };
        let virtualized = stating(&self.facts.virtual_machine, true)
            .or(stating(&self.cpus.hypervisor, true))
            .or(self.kernel.line_of(&KernelEvent::Hypervisor))
            .or_else(|| modes().find(|mode| mode.value != "None").map(|mode| &mode.evidence))
            .or_else(|| emulated().map(|device| &device.evidence))
            .or_else(|| lent().map(|driver| &driver.evidence));
        let bare = stating(&self.facts.virtual_machine, false)
            .or(self.kernel.line_of(&KernelEvent::BareHardware))
            .or(stating(&self.cpus.hypervisor, false))
            .or_else(|| modes().next().map(|mode| &mode.evidence));
        fact(Platform::Virtual, virtualized).or_else(|| fact(Platform::BareMetal, bare))
    }

    /// `None` if nothing tells. A translated default domain counts only beside an IOMMU that is in use.
    pub fn iommu(&self) -> Option<Cited<Iommu>> {
        if let Some(domain) = &self.facts.iommu_domain {
            let mode = match domain.value.as_str() {
                "none" => Iommu::Off,
                "identity" => Iommu::Passthrough,
                _ => Iommu::Translating,
            };
            return fact(mode, Some(&domain.evidence));
        }
        let kernel = &self.kernel;
        let passthrough = kernel.line_of(&KernelEvent::DefaultDomain { translated: false });
        let passthrough =
            passthrough.or(kernel.option("iommu", "pt")).or(kernel.option("iommu.passthrough", "1"));
        let off = ["iommu", "intel_iommu", "amd_iommu"].iter().find_map(|name| kernel.option(name, "off"));
        let requested_unit =
            kernel.line_of(&KernelEvent::IommuUnit).and(kernel.line_of(&KernelEvent::IommuRequested));
        let in_use =
            kernel.line_of(&KernelEvent::IommuActive).or(requested_unit).or(stating(&self.gds.iommu, true));
        let translating = in_use.and(kernel.line_of(&KernelEvent::DefaultDomain { translated: true }));
        fact(Iommu::Off, off.or(stating(&self.gds.iommu, false)))
            .or_else(|| fact(Iommu::Passthrough, passthrough))
            .or_else(|| fact(Iommu::Translating, translating))
    }

    /// Whether the host has NVSwitches of its own, which Fabric Manager must then serve.
    pub fn has_nvswitches(&self) -> Option<Cited<bool>> {
        let counted = self.facts.nvswitches.as_ref();
        let seen = (self.pci.of_class(PciClass::NvSwitch).next().map(|switch| &switch.evidence))
            .or(counted.filter(|count| count.value > 0).map(|count| &count.evidence))
            .or(self.fabric_manager.switches_seen.as_ref());
        // Hopper and later report a fabric state wherever there is a fabric; Blackwell's switches are not on PCI.
        let fabric = self.smi.gpus.iter().find(|gpu| gpu.fabric.state.is_some() && !gpu.is_in_rack());
        let seen = seen.or(fabric.and_then(|gpu| gpu.fabric.state.as_ref()).map(|state| &state.evidence));
        let model = self
            .smi
            .gpus
            .iter()
            .find(|gpu| gpu.is_in_rack() || gpu.is_card())
            .and_then(|gpu| gpu.name.as_ref());
        let has_blackwell = self.smi.gpus.iter().any(|gpu| gpu.is_blackwell());
        let counted = if has_blackwell { None } else { counted };
        let none = model.map(|name| &name.evidence).or(counted.map(|count| &count.evidence));
        fact(true, seen).or_else(|| fact(false, none))
    }

    /// Whether nvidia-peermem is loaded.
    pub fn peermem(&self) -> Option<Cited<bool>> {
        let loaded = self
            .kernel
            .line_of(&KernelEvent::PeermemLoaded)
            .or(self.kernel.line_of(&KernelEvent::PeermemError))
            .or(self.logged(&CufileEvent::PeermemLoaded));
        let missing = self
            .kernel
            .line_of(&KernelEvent::PeermemLoadFailed)
            .or(self.logged(&CufileEvent::PeermemMissing));
        (self.facts.peermem.clone())
            .or_else(|| fact(true, loaded))
            .or_else(|| self.gds.peer_direct.clone())
            .or_else(|| fact(false, missing))
    }

    /// Whether GPU memory can be shared as a DMA-BUF, which takes the open driver and Linux 5.12.
    pub fn dma_buf(&self) -> Option<Cited<bool>> {
        let open_driver = &self.facts.open_driver;
        if let Some(closed) = stating(open_driver, false) {
            return fact(false, Some(closed));
        }
        let release = self.facts.kernel.as_ref()?;
        let mut numbers = release.value.split(['.', '-']).map(|number| number.parse::<u32>().ok());
        if (numbers.next()??, numbers.next()??) >= (5, 12) {
            fact(true, stating(open_driver, true))
        } else if release.value.contains(".el") {
            // Enterprise kernels keep an old number and take the feature.
            None
        } else {
            fact(false, Some(&release.evidence))
        }
    }
}
