//! Sizes on the command line.

const UNITS: [(&[&str], u64); 9] = [
    (&["", "b"], 1),
    (&["k", "ki", "kib"], 1 << 10),
    (&["m", "mi", "mib"], 1 << 20),
    (&["g", "gi", "gib"], 1 << 30),
    (&["t", "ti", "tib"], 1 << 40),
    (&["kb"], 1_000),
    (&["mb"], 1_000_000),
    (&["gb"], 1_000_000_000),
    (&["tb"], 1_000_000_000_000),
];

/// Far above any GPU's memory, and exact as a float.
const LARGEST: f64 = (1u64 << 50) as f64;

/// Reads `224MiB`, `1.5G` or `4096`. `MB` and its kin are powers of ten.
pub fn parse(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = UNITS.iter().find(|(names, _)| names.contains(&unit.to_ascii_lowercase().as_str()));
    let size = number.trim().parse::<f64>().ok().zip(unit).map(|(number, &(_, unit))| number * unit as f64);
    let size = size.filter(|size| (1.0..=LARGEST).contains(size)).map(|size| size.ceil() as u64);
    size.ok_or_else(|| "expected a size from 1 byte to 1024 TiB, such as 224MiB or 1.5GiB".into())
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn units_are_binary_unless_they_end_in_a_bare_b() {
        assert_eq!(
            ["224MiB", "224 m", "1.5GiB", "2MB", "4096"].map(|text| parse(text).unwrap()),
            [224 << 20, 224 << 20, 3 << 29, 2_000_000, 4096]
        );
        assert!(
            ["", "0", "-1G", "MiB", "1e9", "3 parsecs", "99999999TiB", "1,5G"]
                .iter()
                .all(|text| parse(text).is_err())
        );
    }
}
