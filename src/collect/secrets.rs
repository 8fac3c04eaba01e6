//! Masks values whose names look like secrets, since archives get attached to public issues.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const MASK: &str = "<masked>";

/// `NAME=value` or `"name": value`. The value may be quoted.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([A-Za-z0-9_.-]+)(=|"[ \t]*:[ \t]*)("[^"\n]*"|[^ \t\n]*)"#).expect("a fixed pattern")
});

/// The `user:password@` of a URL.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"://[^/@\s]+@").expect("a fixed pattern"));

pub(super) fn mask(text: &str) -> String {
    text.lines().map(|line| mask_line(line) + "\n").collect()
}

fn mask_line(line: &str) -> String {
    // A variable's value is the rest of its line, spaces and all.
    if let Some((start, _)) = line.split_once('=')
        && start.split_once(": ").is_some_and(|(_, name)| !name.contains(' ') && is_secret(name))
    {
        return format!("{start}={MASK}");
    }
    let line = ASSIGNMENT.replace_all(line, |found: &Captures| {
        // A list such as `a=1,token=2` hides further names in the value.
        let mut inner = found[3].split([',', ';', '&', '?', '=']).rev().skip(1);
        let secret = is_secret(&found[1]) || found[3].contains('=') && inner.any(is_secret);
        if secret { format!("{}{}{MASK}", &found[1], &found[2]) } else { found[0].to_owned() }
    });
    LOGIN.replace_all(&line, format!("://{MASK}@")).into_owned()
}

fn is_secret(name: &str) -> bool {
    const WITHIN: [&str; 7] = ["SECRET", "TOKEN", "PASSW", "PASSPHRASE", "CREDENTIAL", "APIKEY", "ACCESSKEY"];
    // Whole words only: an InfiniBand PKEY and `iommu.passthrough` are no secrets.
    const WORDS: [&str; 6] = ["KEY", "PASS", "PWD", "AUTH", "COOKIE", "PSK"];
    let name = name.to_ascii_uppercase();
    WITHIN.iter().any(|part| name.contains(part))
        || name.split(['_', '.', '-']).any(|word| WORDS.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::mask_line;

    #[test]
    fn secrets_are_masked_wherever_they_stand() {
        assert_eq!(mask_line("variable: NCCL_API_KEY=two words"), "variable: NCCL_API_KEY=<masked>");
        assert_eq!(mask_line("ro join_token=abc quiet"), "ro join_token=<masked> quiet");
        assert_eq!(mask_line(r#""rdma_dc_key": "0xffee","#), r#""rdma_dc_key": <masked>,"#);
        assert_eq!(mask_line("variable: FI_URL=https://a:b@c/d"), "variable: FI_URL=https://<masked>@c/d");
        assert_eq!(mask_line("variable: FI_OPTS=a=1,token=2"), "variable: FI_OPTS=<masked>");
    }

    #[test]
    fn lookalikes_are_kept() {
        for line in ["variable: NCCL_IB_PKEY=1", "ro iommu.passthrough=1 KEYTABLE=us"] {
            assert_eq!(mask_line(line), line);
        }
    }
}
