//! The format of `ncclscope.toml`. A change in what a key means needs a new format number.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Adjustment, Config, ConfigError, not_one_of};
use crate::rules::Expectations;

const FORMAT: u32 = 1;
const EXPECT_KEYS: &[&str] =
    &["network", "gdr", "nics_per_host", "gpus_per_host", "nccl_version", "nics", "gpu", "pcie", "min_busbw"];

type Value<'a> = Spanned<DeValue<'a>>;

pub fn parse(text: &str) -> Result<Config, ConfigError> {
    let document = DeTable::parse(text).map_err(|error| ConfigError(error.to_string().trim_end().into()))?;
    let source = Source(text);
    let top = document.get_ref();
    source.check_format(top)?;
    source.check_keys(top, &["format", "expect", "ignore", "regrade"])?;
    let mut config = Config::default();
    if let Some(expect) = top.get("expect") {
        for (key, value) in source.table(expect, "[expect]")? {
            let outcome = config.expectations.set(key.get_ref(), &source.scalar(value)?);
            outcome.map_err(|error| source.at(key.span(), error))?;
        }
    }
    let mut adjustments = Vec::new();
    for kind in ["ignore", "regrade"] {
        let Some(list) = top.get(kind) else { continue };
        let entries =
            list.get_ref().as_array().ok_or_else(|| source.at(list.span(), format!("write [[{kind}]]")))?;
        for entry in entries {
            adjustments.push(source.adjustment(kind, entry)?);
        }
    }
    config.override_with(adjustments.into_iter());
    Ok(config)
}

struct Source<'a>(&'a str);

impl Source<'_> {
    fn at(&self, span: Range<usize>, problem: impl std::fmt::Display) -> ConfigError {
        let line = self.0.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1;
        ConfigError(format!("line {line}: {problem}"))
    }

    /// Comes before all else, since a newer format may have any keys.
    fn check_format(&self, top: &DeTable<'_>) -> Result<(), ConfigError> {
        let value = top
            .get("format")
            .ok_or_else(|| ConfigError(format!("the first line must be `format = {FORMAT}`")))?;
        match self.scalar(value)?.parse() {
            Ok(1..=FORMAT) => Ok(()),
            Ok(newer @ 1..) => Err(ConfigError(format!(
                "it is in format {newer}, and this ncclscope reads up to format {FORMAT}; use a newer ncclscope"
            ))),
            _ => Err(self.at(value.span(), format!("write `format = {FORMAT}`"))),
        }
    }

    fn check_keys(&self, table: &DeTable<'_>, known: &[&str]) -> Result<(), ConfigError> {
        let unknown = table.keys().find(|key| !known.contains(&key.get_ref().as_ref()));
        unknown.map_or(Ok(()), |key| Err(self.at(key.span(), not_one_of("key", key.get_ref(), known))))
    }

    fn table<'v, 'i>(&self, value: &'v Value<'i>, header: &str) -> Result<&'v DeTable<'i>, ConfigError> {
        value.get_ref().as_table().ok_or_else(|| self.at(value.span(), format!("write {header}")))
    }

    /// A value as a flag would give it. An array's items are joined by commas.
    fn scalar(&self, value: &Value<'_>) -> Result<String, ConfigError> {
        match value.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Array(items) => {
                Ok(items.iter().map(|item| self.scalar(item)).collect::<Result<Vec<_>, _>>()?.join(","))
            }
            DeValue::Table(_) => Err(self.at(value.span(), "expected a value, not a table")),
            _ => Ok(self.0.get(value.span()).unwrap_or_default().to_owned()),
        }
    }

    fn adjustment(&self, kind: &str, entry: &Value<'_>) -> Result<Adjustment, ConfigError> {
        let table = self.table(entry, &format!("[[{kind}]]"))?;
        let regrades = kind == "regrade";
        let keys: &[&str] =
            if regrades { &["rule", "reason", "hosts", "severity"] } else { &["rule", "reason", "hosts"] };
        self.check_keys(table, keys)?;
        let optional = |key: &str| table.get(key).map(|value| self.scalar(value)).transpose();
        let required = |key: &str| {
            let value = optional(key)?.filter(|value| !value.trim().is_empty());
            value.ok_or_else(|| self.at(entry.span(), format!("[[{kind}]] needs a `{key}`")))
        };
        let rule = required("rule")?;
        let severity = if regrades { Some(required("severity")?) } else { None };
        Adjustment::new(&rule, severity.as_deref(), &required("reason")?, optional("hosts")?.as_deref())
            .map_err(|error| self.at(entry.span(), error))
    }
}

impl Expectations {
    /// Reads `KEY=VALUE`.
    pub(crate) fn assign(&mut self, assignment: &str) -> Result<(), ConfigError> {
        let problem = |why: &dyn std::fmt::Display| ConfigError(format!("--expect {assignment}: {why}"));
        let (key, value) =
            assignment.split_once('=').ok_or_else(|| problem(&"expected KEY=VALUE, as in gdr=true"))?;
        self.set(key, value).map_err(|error| problem(&error))
    }

    /// An empty value drops the expectation.
    fn set(&mut self, key: &str, value: &str) -> Result<(), ConfigError> {
        fn read<T: std::str::FromStr>(
            key: &str,
            value: &str,
            expected: &str,
        ) -> Result<Option<T>, ConfigError> {
            let parsed = Some(value.trim()).filter(|value| !value.is_empty()).map(str::parse).transpose();
            parsed.map_err(|_| ConfigError(format!("`{key}` must be {expected}")))
        }
        match key {
            "network" => self.network = read(key, value, "a name")?,
            "gdr" => self.gdr = read(key, value, "true or false")?.unwrap_or(false),
            "nics_per_host" => self.nics_per_host = read(key, value, "a whole number")?,
            "gpus_per_host" => self.gpus_per_host = read(key, value, "a whole number")?,
            "nccl_version" => self.nccl_version = read(key, value, "like 2.28.9, 2.28 or >=2.27.5")?,
            "nics" => self.hardware.nics = read(key, value, "a host's NICs as COUNTxGb/s, like 8x400")?,
            "gpu" => self.hardware.gpu = read(key, value, "a known model, like H100")?,
            "pcie" => self.hardware.pcie = read(key, value, "a link as GENERATIONxLANES, like 4x16")?,
            "min_busbw" => {
                self.hardware.minimum = read(key, value, "GB/s, like 350 or all_gather=350,alltoall=80")?
            }
            _ => return Err(not_one_of("key", key, EXPECT_KEYS)),
        }
        Ok(())
    }
}
