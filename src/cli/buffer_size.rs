//! Sizes on the command line.

pub fn parse(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| "expected a number of bytes".into())
}
