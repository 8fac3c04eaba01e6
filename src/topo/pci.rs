//! PCI ids, product names and link speeds.

use std::fmt;

/// Vendor, device, subsystem vendor and subsystem device, 16 bits each, as NCCL packs them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciIds(pub u64);

impl PciIds {
    pub fn vendor(self) -> u16 {
        (self.0 >> 48) as u16
    }

    pub fn is_amd(self) -> bool {
        self.vendor() == 0x1002
    }

    /// Whether it is EFA or Slingshot, which NCCL drives through libfabric and not through verbs.
    pub fn is_libfabric(self) -> bool {
        matches!(self.vendor(), 0x1d0f | 0x17db | 0x1590)
    }

    /// Vendor and device: what makes two cards the same model.
    pub fn model(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The product's name, where it is known.
    pub fn product(self) -> Option<&'static str> {
        PRODUCTS.iter().find(|&&(model, _)| model == self.model()).map(|&(_, name)| name)
    }
}

impl fmt::Display for PciIds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.product() {
            Some(name) => f.pad(name),
            None => f.pad(&format!("{:04x}:{:04x}", self.vendor(), self.model() & 0xffff)),
        }
    }
}

#[rustfmt::skip]
const PRODUCTS: &[(u32, &str)] = &[
    (0x10de_15f9, "P100 SXM2"), (0x10de_1db1, "V100 SXM2 16GB"), (0x10de_1db5, "V100 SXM2 32GB"),
    (0x10de_1db4, "V100 PCIe 16GB"), (0x10de_1db6, "V100 PCIe 32GB"), (0x10de_1eb8, "T4"),
    (0x10de_20b0, "A100 SXM 40GB"), (0x10de_20b2, "A100 SXM 80GB"), (0x10de_20f1, "A100 PCIe 40GB"),
    (0x10de_20b5, "A100 PCIe 80GB"), (0x10de_20f3, "A800 SXM"), (0x10de_20f5, "A800 PCIe"),
    (0x10de_20b7, "A30"), (0x10de_2235, "A40"), (0x10de_2236, "A10"), (0x10de_2237, "A10G"),
    (0x10de_2230, "RTX A6000"), (0x10de_2204, "RTX 3090"),
    (0x10de_27b8, "L4"), (0x10de_26ba, "L20"), (0x10de_26b5, "L40"), (0x10de_26b9, "L40S"),
    (0x10de_26b1, "RTX 6000 Ada"), (0x10de_2684, "RTX 4090"),
    (0x10de_2330, "H100 SXM"), (0x10de_2331, "H100 PCIe"), (0x10de_2321, "H100 NVL"),
    (0x10de_2324, "H800"), (0x10de_2322, "H800 PCIe"), (0x10de_2329, "H20"), (0x10de_2335, "H200"),
    (0x10de_233b, "H200 NVL"), (0x10de_2342, "GH200"), (0x10de_2348, "GH200"),
    (0x10de_2901, "B200"), (0x10de_2941, "GB200"), (0x10de_3182, "B300"), (0x10de_31c2, "GB300"),
    (0x10de_31c3, "GB300"), (0x10de_2e12, "GB10"), (0x10de_2b85, "RTX 5090"), (0x10de_2bb1, "RTX PRO 6000"),
    (0x10de_2bb4, "RTX PRO 6000"), (0x10de_2bb5, "RTX PRO 6000"),
    (0x1002_738c, "MI100"), (0x1002_7408, "MI250X"), (0x1002_740c, "MI250"), (0x1002_740f, "MI210"),
    (0x1002_74a0, "MI300A"), (0x1002_74a1, "MI300X"), (0x1002_74b5, "MI300X VF"), (0x1002_74a5, "MI325X"),
    (0x1002_75a3, "MI355X"),
    (0x15b3_1013, "ConnectX-4"), (0x15b3_1015, "ConnectX-4 Lx"), (0x15b3_1017, "ConnectX-5"),
    (0x15b3_1019, "ConnectX-5 Ex"), (0x15b3_101b, "ConnectX-6"), (0x15b3_101c, "ConnectX-6 VF"),
    (0x15b3_101d, "ConnectX-6 Dx"), (0x15b3_101e, "ConnectX VF"), (0x15b3_101f, "ConnectX-6 Lx"),
    (0x15b3_1021, "ConnectX-7"), (0x15b3_1023, "ConnectX-8"), (0x15b3_1025, "ConnectX-9"),
    (0x15b3_2100, "ConnectX-8 Data Direct"), (0x15b3_a2dc, "BlueField-3"),
    (0x1d0f_efa0, "EFA"), (0x1d0f_efa1, "EFA"), (0x1d0f_efa2, "EFA"), (0x1d0f_efa3, "EFA"),
    (0x17db_0501, "Slingshot"), (0x1590_0371, "Slingshot 400"),
];

/// A device's link to the switch or CPU above it.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct PcieLink {
    /// 1 to 6, where the source gives a speed.
    pub generation: Option<u8>,
    /// Lanes, where the source gives them. Virtual machines often say 0, which is `None`.
    pub width: Option<u16>,
    /// GB/s, where the source gives that instead of speed and width.
    pub stated: Option<f32>,
    spelling: Spelling,
}

/// NCCL matches `link_speed` as text, and takes what it does not know for generation 3.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
enum Spelling {
    /// `16 GT/s`, as Linux wrote it up to 5.6.
    Short,
    /// `16.0 GT/s PCIe`, known from NCCL 2.11.4.
    Long,
    #[default]
    Unknown,
}

impl PcieLink {
    const TRANSFERS: [f32; 6] = [2.5, 5.0, 8.0, 16.0, 32.0, 64.0];

    pub(super) fn new(speed: &str, width: Option<u16>) -> Self {
        let transfers = speed.split(' ').next().and_then(|number| number.parse::<f32>().ok());
        let index = Self::TRANSFERS.iter().position(|&known| Some(known) == transfers);
        let spelling = match index.map(|index| Self::TRANSFERS[index]) {
            Some(rate) if rate < 64.0 && speed.starts_with(&format!("{rate} GT/s")) => Spelling::Short,
            Some(rate) if speed.starts_with(&format!("{rate:.1} GT/s PCIe")) => Spelling::Long,
            _ => Spelling::Unknown,
        };
        let generation = index.map(|index| index as u8 + 1);
        Self { generation, width: width.filter(|&lanes| lanes > 0), stated: None, spelling }
    }

    pub(super) fn rated(bandwidth: f32) -> Self {
        Self { stated: Some(bandwidth), ..Self::default() }
    }

    /// A link of that generation, 1 to 6, and that many lanes.
    pub(super) fn of(generation: u8, width: u16) -> Self {
        Self::new(&Self::speed_attribute(generation), Some(width))
    }

    /// The `link_speed` of a generation, 1 to 6.
    pub(super) fn speed_attribute(generation: u8) -> String {
        format!("{:.1} GT/s PCIe", Self::TRANSFERS[usize::from(generation - 1)])
    }

    pub(super) fn with_width(self, width: u16) -> Self {
        Self { width: Some(width), ..self }
    }

    /// Whether a speed is given in a spelling that NCCL does not know.
    pub(super) fn is_misread(&self) -> bool {
        self.spelling == Spelling::Unknown && self.generation.is_some_and(|generation| generation != 3)
    }

    /// NCCL's rating in GB/s, by a release that does or does not know the long spelling.
    pub(super) fn rating(&self, knows_long_spelling: bool) -> f32 {
        let known =
            self.spelling == Spelling::Short || self.spelling == Spelling::Long && knows_long_spelling;
        let generation = if known { self.generation.unwrap_or(3) } else { 3 };
        self.stated.unwrap_or_else(|| Self::bandwidth_of(generation, self.width.unwrap_or(16)))
    }

    /// GB/s, if the source says enough to tell.
    pub fn bandwidth(&self) -> Option<f32> {
        self.stated.or_else(|| Some(Self::bandwidth_of(self.generation?, self.width?)))
    }

    fn bandwidth_of(generation: u8, width: u16) -> f32 {
        f32::from(width) * f32::from(15u16 << (generation - 1)) / 80.0
    }
}

impl fmt::Display for PcieLink {
    /// `Gen5 x16`, `48 GB/s`, or nothing where the source is silent.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.generation.map(|generation| format!("Gen{generation}")),
            self.width.map(|width| format!("x{width}")),
            self.stated.map(|bandwidth| format!("{bandwidth} GB/s")),
        ];
        f.pad(&parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}
