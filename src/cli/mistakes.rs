//! Tips for the usual mistakes on a command line, where clap's own would mislead.

use std::path::Path;

use clap::Error;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::types::words::shell_word;

pub fn with_tip(mut error: Error) -> Error {
    let given = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let tip = match error.kind() {
        ErrorKind::InvalidSubcommand => for_command(&given(ContextKind::InvalidSubcommand)),
        ErrorKind::UnknownArgument => for_flag(&given(ContextKind::InvalidArg)),
        _ => None,
    };
    if let Some(tip) = tip {
        error.remove(ContextKind::SuggestedSubcommand);
        error.remove(ContextKind::SuggestedArg);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

fn for_command(word: &str) -> Option<String> {
    let inputs = match word {
        "hang" | "why" | "diagnose" | "debug" | "report" => "LOG".to_owned(),
        _ if Path::new(word).exists() => shell_word(word),
        _ => return None,
    };
    Some(format!("`ncclscope analyze {inputs}` judges one job, and `ncclscope jobs FOLDER` many"))
}

fn for_flag(flag: &str) -> Option<String> {
    let name = flag.strip_prefix("--")?;
    match name {
        "json" | "csv" | "html" | "markdown" => Some(format!("try `--format {name}`")),
        "nics" | "pcie" => {
            Some(format!("`ncclscope bandwidth` takes it, and `analyze` takes `--expect {name}=VALUE`"))
        }
        _ => None,
    }
}
